#include "runtime/dispatch/registry.hpp"

#include <algorithm>

#include "core/locks.hpp"

namespace tenon {

Registry& Registry::instance() {
  // Never destroyed, so that calls work during static destruction.
  static Registry* const registry = [] {
    auto built = std::make_unique<Registry>();
    register_builtins(*built);
    return built.release();
  }();
  return *registry;
}

size_t Registry::position_of(std::string_view name) const {
  const auto before = [&](const auto& entry) { return entry->prototype->name() < name; };
  return std::ranges::partition_point(entries_, before) - entries_.begin();
}

void Registry::add(Entry entry) {
  const std::string_view name = entry.prototype->name();
  const Lock lock(Guarded::registry);
  const auto place = entries_.begin() + static_cast<ptrdiff_t>(position_of(name));
  require(place == entries_.end() || (*place)->prototype->name() != name ||
              (entry.is_users && !(*place)->is_users &&
               reserved_names.find(text(" ", name, " ")) == std::string_view::npos),
          "an operator named '", name, "' exists already");
  entries_.insert(place, std::make_unique<Entry>(std::move(entry)));
}

const Registry::Entry* Registry::look_up(std::string_view name) const {
  const Lock lock(Guarded::registry);
  const size_t position = position_of(name);
  const bool exists = position < entries_.size() && entries_[position]->prototype->name() == name;
  return exists ? entries_[position].get() : nullptr;
}

const Registry::Entry& Registry::find(std::string_view name) const {
  const Entry* const entry = look_up(name);
  require(entry != nullptr, "there is no operator named '", name, "'");
  return *entry;
}

const Registry::Entry& Registry::find_built_in(std::string_view name) const {
  const Entry& first = find(name);
  if (!first.is_users) return first;
  const Lock lock(Guarded::registry);
  const size_t next = position_of(name) + 1;
  return next < entries_.size() && entries_[next]->prototype->name() == name ? *entries_[next]
                                                                             : first;
}

const Registry::Entry& Registry::entry_of(const Op& op) const {
  const Entry& first = find(op.name());
  return op.is(first.prototype->names()) ? first : find_built_in(op.name());
}

std::vector<const Registry::Entry*> Registry::entries() const {
  const Lock lock(Guarded::registry);
  std::vector<const Entry*> all;
  all.reserve(entries_.size());
  for (const auto& entry : entries_) {
    if (all.empty() || all.back()->prototype->name() != entry->prototype->name())
      all.push_back(entry.get());
  }
  return all;
}

void Registry::prefer(std::string_view op, std::string_view name, Offer::Preference goes_first) {
  std::vector<Offer>& offers = const_cast<Entry&>(find(op)).offers;
  const auto found = std::ranges::find_if(offers, [&](const Offer& each) {
    return each.backend == Backend::native && each.name == name;
  });
  require<Error>(found != offers.end(), op, " has no native offer named '", name, "'");
  found->goes_first = goes_first;
  std::rotate(found, found + 1, offers.end());
}

void Registry::offer(std::string_view op, Backend backend, std::string_view name, Erased prepare,
                     Kernel (*invoke)(Erased, const Op&, const Call&)) {
  find(op);
  const auto bound = [=](const Op& value, const Call& call) {
    return invoke(prepare, value, call);
  };
  entries_[position_of(op)]->offers.push_back({backend, bound, nullptr, name});
}

}  // namespace tenon
