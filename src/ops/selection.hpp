#pragma once

#include "core/desc.hpp"
#include "runtime/operator/values.hpp"

namespace tenon {

[[noreturn]] void fail_index(int64_t index, int64_t size, size_t axis);

/// Turns an index in [-size, size) into one in [0, size); throws on any other.
inline int64_t normalize_index(int64_t index, int64_t size, size_t axis) {
  if (index < -size || index >= size) fail_index(index, size, axis);
  return index < 0 ? index + size : index;
}

/// What an array of indices picks out of a row-major x, for every kind of gather and scatter.
///
/// x is `outer` blocks of `block` elements. From each, every pick takes `slice` consecutive ones.
/// Their start follows from the pick's own position and from its indices, one per indexed axis.
struct Selection {
  /// These throw unless the shapes fit, and follow the functions gather, gather_elements,
  /// gather_nd.
  static Selection of_slices(const Shape& x, const Shape& indices, int64_t axis);
  static Selection of_elements(const Shape& x, const Shape& indices, int64_t axis);
  static Selection of_tuples(const Shape& x, const Shape& indices, int64_t batch_axes);

  /// The position in x of each element of the result, for reference kernels.
  std::vector<int64_t> positions(const Values& indices) const;

  Shape result;
  int64_t outer = 1;
  int64_t block = 0;
  int64_t slice = 1;
  Shape picks;
  Dims pick_strides;
  size_t first_axis = 0;  ///< The indexed axes are consecutive.
  Dims sizes;
  Dims strides;
};

}  // namespace tenon
