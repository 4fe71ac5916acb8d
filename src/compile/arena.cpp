#include "compile/arena.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "core/locks.hpp"
#include "core/shapes.hpp"
#include "runtime/dispatch/cache.hpp"

namespace tenon {
namespace {

size_t padded(size_t bytes) { return round_up(static_cast<int64_t>(bytes), buffer_alignment); }

/// The free ranges of an arena that grows at its end.
class Gaps {
 public:
  size_t size() const { return size_; }

  /// The smallest gap that fits, or else the end, where a last gap counts towards the need.
  size_t take(size_t bytes) {
    size_t offset = size_;
    if (const auto fit = by_size_.lower_bound({bytes, 0}); fit != by_size_.end()) {
      offset = fit->second;
    } else if (!by_offset_.empty() &&
               by_offset_.rbegin()->first + by_offset_.rbegin()->second == size_) {
      offset = by_offset_.rbegin()->first;
    }
    const size_t room = offset < size_ ? remove(offset) : 0;
    if (room > bytes) insert(offset + bytes, room - bytes);
    size_ = std::max<size_t>(
        size_, checked_add(static_cast<int64_t>(offset), static_cast<int64_t>(bytes)));
    return offset;
  }

  void give(size_t offset, size_t bytes) {
    if (by_offset_.contains(offset + bytes)) bytes += remove(offset + bytes);
    if (const auto next = by_offset_.lower_bound(offset); next != by_offset_.begin()) {
      const auto [start, size] = *std::prev(next);
      if (start + size == offset) return insert(start, remove(start) + bytes);
    }
    insert(offset, bytes);
  }

 private:
  void insert(size_t offset, size_t bytes) {
    by_offset_[offset] = bytes;
    by_size_.insert({bytes, offset});
  }

  size_t remove(size_t offset) {
    const size_t bytes = by_offset_.extract(offset).mapped();
    by_size_.erase({bytes, offset});
    return bytes;
  }

  std::map<size_t, size_t> by_offset_;
  std::set<std::pair<size_t, size_t>> by_size_;
  size_t size_ = 0;
};

using IdleArenas = std::array<Arena::Memory, 64>;

/// Never destroyed, and made without allocating, since destructors call this. Its elements need the
/// programs lock.
IdleArenas& idle_arenas() {
  alignas(IdleArenas) static std::byte place[sizeof(IdleArenas)];
  static auto* const idle = new (place) IdleArenas;
  return *idle;
}

}  // namespace

size_t plan_arena(std::vector<Tenancy>& tenancies) {
  std::vector<Tenancy*> arrivals;
  for (Tenancy& tenancy : tenancies) {
    if (tenancy.bytes > 0) arrivals.push_back(&tenancy);
  }
  std::vector<Tenancy*> departures = arrivals;
  std::ranges::stable_sort(arrivals, [](const Tenancy* a, const Tenancy* b) {
    return a->first != b->first ? a->first < b->first : a->bytes > b->bytes;
  });
  std::ranges::stable_sort(departures, {}, &Tenancy::last);

  Gaps gaps;
  auto departure = departures.begin();
  for (Tenancy* tenancy : arrivals) {
    for (; (*departure)->last < tenancy->first; ++departure) {
      gaps.give((*departure)->offset, padded((*departure)->bytes));
    }
    tenancy->offset = gaps.take(padded(tenancy->bytes));
  }
  return gaps.size();
}

Arena::Arena(size_t bytes) {
  [[maybe_unused]] static const bool is_registered = (on_release_memory(release_idle), true);
  IdleArenas& idle = idle_arenas();
  {
    const Lock lock(Guarded::programs);
    std::swap(memory_, *std::ranges::max_element(idle, {}, &Memory::bytes));
  }
  if (memory_.buffer && memory_.bytes >= bytes) return;
  memory_ = {};
  memory_ = {allocate_buffer(bytes), std::max<size_t>(bytes, 1)};
}

Arena::~Arena() {
  IdleArenas& idle = idle_arenas();
  const Lock lock(Guarded::programs);
  auto* const vacant = std::ranges::find(idle, size_t{0}, &Memory::bytes);
  if (vacant != idle.end()) std::swap(memory_, *vacant);
}

void Arena::release_idle() {
  IdleArenas& idle = idle_arenas();
  const Lock lock(Guarded::programs);
  idle.fill({});
}

}  // namespace tenon
