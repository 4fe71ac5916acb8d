#pragma once

#include <string_view>
#include <utility>

#include "tenon/ndarray.hpp"

namespace tenon {

/// Arrays by name, kept in the order in which they were added.
class TENON_API NamedArrays {
 public:
  using value_type = std::pair<std::string, NDArray>;
  using const_iterator = std::vector<value_type>::const_iterator;

  NamedArrays() = default;
  NamedArrays(std::initializer_list<value_type> entries);

  /// The array of this name; the error for a missing one lists those that exist.
  const NDArray& at(std::string_view name) const;
  NDArray& at(std::string_view name);
  /// The array of this name, added as an undefined one if it is missing.
  NDArray& operator[](std::string_view name);
  const NDArray& operator[](std::string_view name) const { return at(name); }
  /// The entry of this name, or `end()`.
  const_iterator find(std::string_view name) const;
  bool contains(std::string_view name) const { return find(name) != end(); }

  std::vector<std::string> names() const;
  Arrays arrays() const;

  size_t size() const { return entries_.size(); }
  bool empty() const { return entries_.empty(); }
  const_iterator begin() const { return entries_.begin(); }
  const_iterator end() const { return entries_.end(); }

 private:
  std::vector<size_t>::const_iterator lower_bound(std::string_view name) const;

  std::vector<value_type> entries_;
  std::vector<size_t> by_name_;
};

}  // namespace tenon
