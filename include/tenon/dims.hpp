#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <string>
#include <vector>

#include "tenon/export.hpp"

namespace tenon {

/// The most axes that an array can have.
inline constexpr size_t max_rank = 8;

/// Up to `max_rank` integers, one per axis, held without allocating.
class TENON_API Dims {
 public:
  using value_type = int64_t;
  using iterator = int64_t*;
  using const_iterator = const int64_t*;

  Dims() = default;
  Dims(std::initializer_list<int64_t> values) : Dims(of(values)) {}
  Dims(const std::vector<int64_t>& values) : Dims(of(values)) {}

  /// The integers of any range.
  template <class Range>
  static Dims of(const Range& range) {
    Dims dims;
    for (const auto value : range) dims.push_back(static_cast<int64_t>(value));
    return dims;
  }

  /// `count` copies of `value`.
  static Dims filled(size_t count, int64_t value);

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  int64_t operator[](size_t index) const { return values_[index]; }
  int64_t& operator[](size_t index) { return values_[index]; }
  int64_t back() const { return values_[size_ - 1]; }
  int64_t& back() { return values_[size_ - 1]; }
  const int64_t* data() const { return values_; }
  const int64_t* begin() const { return values_; }
  const int64_t* end() const { return values_ + size_; }
  int64_t* begin() { return values_; }
  int64_t* end() { return values_ + size_; }

  /// Appends a value; throws beyond `max_rank`.
  void push_back(int64_t value);
  /// Inserts a value before position `index`; throws beyond `max_rank`.
  void insert(size_t index, int64_t value);
  /// Removes the value at `index`.
  void erase(size_t index);
  /// The values from `first` up to `last`, or up to the end.
  Dims slice(size_t first, size_t last = max_rank) const;
  /// These values followed by `others`.
  Dims joined(const Dims& others) const;
  /// The product of the values, 1 for none; throws if it overflows.
  int64_t product() const;

  bool operator==(const Dims& other) const;

 private:
  int64_t values_[max_rank] = {};
  size_t size_ = 0;
};

/// An array's size along each axis.
using Shape = Dims;

/// Writes the values as in "[1, 3, 224, 224]".
TENON_API std::string to_string(const Dims& dims);
TENON_API std::ostream& operator<<(std::ostream& stream, const Dims& dims);

}  // namespace tenon
