#pragma once

#include <deque>
#include <string_view>
#include <utility>

#include "tenon/ndarray.hpp"

namespace tenon {

/// Arrays by name, kept in the order in which they were added. Adding one leaves references to the
/// others valid, but not iterators.
class TENON_API NamedArrays {
 public:
  using value_type = std::pair<std::string, NDArray>;
  using const_iterator = std::deque<value_type>::const_iterator;

  NamedArrays() = default;
  NamedArrays(std::initializer_list<value_type> entries);
  NamedArrays(const NamedArrays& other);
  NamedArrays(NamedArrays&& other) noexcept = default;
  NamedArrays& operator=(const NamedArrays& other);
  NamedArrays& operator=(NamedArrays&& other) noexcept = default;
  ~NamedArrays() = default;

  /// The array of this name; the error for a missing one lists those that exist.
  const NDArray& at(std::string_view name) const TENON_BORROWS;
  NDArray& at(std::string_view name) TENON_BORROWS;
  /// The array of this name, added as an undefined one if it is missing. An operator that is given
  /// such an array for an optional input logs a warning, since the name may be a slip.
  NDArray& operator[](std::string_view name) TENON_BORROWS;
  const NDArray& operator[](std::string_view name) const TENON_BORROWS { return at(name); }
  /// The entry of this name, or `end()`.
  const_iterator find(std::string_view name) const;
  bool contains(std::string_view name) const { return find(name) != end(); }

  std::vector<std::string> names() const;
  Arrays arrays() const;

  size_t size() const { return by_name_.size(); }
  bool empty() const { return by_name_.empty(); }
  const_iterator begin() const { return entries_ ? entries_->cbegin() : const_iterator(); }
  const_iterator end() const { return entries_ ? entries_->cend() : const_iterator(); }

 private:
  std::vector<size_t>::const_iterator lower_bound(std::string_view name) const;

  /// Behind a pointer, since a deque allocates even to be empty or moved.
  std::unique_ptr<std::deque<value_type>> entries_;
  std::vector<size_t> by_name_;
};

}  // namespace tenon
