#pragma once

#include <string_view>

#include "tenon/dims.hpp"

namespace tenon {

/// Sum and product that throw where a size would overflow.
int64_t checked_add(int64_t a, int64_t b);
int64_t checked_multiply(int64_t a, int64_t b);

/// For a >= 0 and b > 0.
constexpr int64_t ceil_div(int64_t a, int64_t b) { return a / b + (a % b != 0 ? 1 : 0); }
constexpr int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }

/// Throws if a size is negative, or the sizes that are not zero overflow as bytes.
void validate_shape(const Shape& shape);

/// Turns an axis in [-rank, rank) into one in [0, rank); throws on any other.
size_t normalize_axis(int64_t axis, size_t rank);

/// Normalises each axis, keeping their order; throws if one repeats.
Dims normalize_axes(const Dims& axes, size_t rank);

/// 0, 1, ... rank - 1.
Dims all_axes(size_t rank);

bool contains(const Dims& dims, int64_t value);

/// dims[order[0]], dims[order[1]], ...
Dims permuted(const Dims& dims, const Dims& order);

/// The order that undoes `order`.
Dims inverse_order(const Dims& order);

/// The shape to which both broadcast; throws if there is none.
Shape broadcast_shapes(const Shape& a, const Shape& b);

/// Whether `shape` broadcasts to exactly `target`.
bool broadcasts_to(const Shape& shape, const Shape& target);

/// The strides with which an array reads as its broadcast to `target`: 0 where it repeats.
Dims broadcast_strides(const Shape& shape, const Dims& strides, const Shape& target);

Dims row_major_strides(const Shape& shape);

/// A row-major array seen as [outer, size, inner] around one axis.
struct AxisSplit {
  int64_t outer;
  int64_t size;
  int64_t inner;
};

AxisSplit split_at(const Shape& shape, size_t axis);

/// Steps `index` to the next in row-major order; false after the last.
inline bool next_index(Dims& index, const Shape& shape) {
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (++index[axis] < shape[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

inline int64_t offset_of(const Dims& index, const Dims& strides) {
  int64_t offset = 0;
  for (size_t axis = 0; axis < index.size(); ++axis) offset += index[axis] * strides[axis];
  return offset;
}

/// The index of the element at row-major `position`.
Dims index_at(int64_t position, const Shape& shape);

/// Calls `visit(index, position)` for each element of `shape`, in row-major order.
template <class Visit>
void for_each_index(const Shape& shape, const Visit& visit) {
  const int64_t count = shape.product();
  Dims index = Dims::filled(shape.size(), 0);
  for (int64_t position = 0; position < count; ++position) {
    visit(static_cast<const Dims&>(index), position);
    next_index(index, shape);
  }
}

}  // namespace tenon
