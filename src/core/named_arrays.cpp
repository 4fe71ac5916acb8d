#include "tenon/named_arrays.hpp"

#include <algorithm>
#include <utility>

#include "core/array.hpp"
#include "core/errors.hpp"

namespace tenon {

NamedArrays::NamedArrays(std::initializer_list<value_type> entries) {
  for (const auto& [name, array] : entries) {
    require(!contains(name), "the name '", name, "' is given twice");
    (*this)[name] = array;
  }
}

NamedArrays::NamedArrays(const NamedArrays& other)
    : entries_(other.entries_ ? std::make_unique<std::deque<value_type>>(*other.entries_)
                              : nullptr),
      by_name_(other.by_name_) {}

NamedArrays& NamedArrays::operator=(const NamedArrays& other) {
  if (this == &other) return *this;
  NamedArrays copy(other);
  if (!entries_ || !copy.entries_) return *this = std::move(copy);
  // Entry by entry, so that references see the new arrays. Only growing can fail.
  entries_->resize(copy.size());
  std::ranges::move(*copy.entries_, entries_->begin());
  by_name_ = std::move(copy.by_name_);
  return *this;
}

std::vector<size_t>::const_iterator NamedArrays::lower_bound(std::string_view name) const {
  return std::ranges::partition_point(by_name_,
                                      [&](size_t i) { return (*entries_)[i].first < name; });
}

NamedArrays::const_iterator NamedArrays::find(std::string_view name) const {
  const auto place = lower_bound(name);
  if (place == by_name_.end() || (*entries_)[*place].first != name) return end();
  return begin() + static_cast<ptrdiff_t>(*place);
}

const NDArray& NamedArrays::at(std::string_view name) const {
  const auto entry = find(name);
  if (entry != end()) return entry->second;
  constexpr size_t most_listed = 12;
  std::vector<std::string> known = names();
  if (known.size() > most_listed) {
    known.resize(most_listed);
    known.push_back(text("and ", size() - most_listed, " more"));
  }
  fail("there is no array named '", name, "'; the names are: ", empty() ? "none" : listed(known));
}

NDArray& NamedArrays::at(std::string_view name) {
  return const_cast<NDArray&>(std::as_const(*this).at(name));
}

NDArray& NamedArrays::operator[](std::string_view name) {
  if (contains(name)) return at(name);
  if (!entries_) entries_ = std::make_unique<std::deque<value_type>>();
  const auto place = by_name_.insert(lower_bound(name), size());
  try {
    return entries_->emplace_back(std::string(name), never_assigned(name)).second;
  } catch (...) {
    by_name_.erase(place);
    throw;
  }
}

std::vector<std::string> NamedArrays::names() const {
  std::vector<std::string> result;
  result.reserve(size());
  for (const value_type& entry : *this) result.push_back(entry.first);
  return result;
}

Arrays NamedArrays::arrays() const {
  Arrays result;
  result.reserve(size());
  for (const value_type& entry : *this) result.push_back(entry.second);
  return result;
}

}  // namespace tenon
