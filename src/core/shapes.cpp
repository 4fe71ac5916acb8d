#include "core/shapes.hpp"

#include <algorithm>

#include "core/errors.hpp"

namespace tenon {

int64_t checked_add(int64_t a, int64_t b) {
  int64_t sum = 0;
  require(!__builtin_add_overflow(a, b, &sum), "the size ", a, " + ", b, " overflows 64 bits");
  return sum;
}

int64_t checked_multiply(int64_t a, int64_t b) {
  int64_t product = 0;
  require(!__builtin_mul_overflow(a, b, &product), "the size ", a, " * ", b, " overflows 64 bits");
  return product;
}

void validate_shape(const Shape& shape) {
  int64_t bytes = sizeof(double);
  for (const int64_t size : shape) {
    require(size >= 0, "shape ", shape, " has a negative size");
    require(!__builtin_mul_overflow(bytes, std::max<int64_t>(size, 1), &bytes), "shape ", shape,
            " is too large: its size overflows 64 bits");
  }
}

size_t normalize_axis(int64_t axis, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  require(axis >= -count && axis < count, "axis ", axis, " is out of range for rank ", rank);
  return axis < 0 ? axis + count : axis;
}

Dims normalize_axes(const Dims& axes, size_t rank) {
  Dims normal;
  for (const int64_t axis : axes) {
    const auto index = static_cast<int64_t>(normalize_axis(axis, rank));
    require(!contains(normal, index), "axes ", axes, " name axis ", index, " twice");
    normal.push_back(index);
  }
  return normal;
}

Dims all_axes(size_t rank) {
  Dims axes;
  for (size_t axis = 0; axis < rank; ++axis) axes.push_back(static_cast<int64_t>(axis));
  return axes;
}

bool contains(const Dims& dims, int64_t value) {
  return std::ranges::find(dims, value) != dims.end();
}

Dims permuted(const Dims& dims, const Dims& order) {
  Dims result;
  for (const int64_t axis : order) result.push_back(dims[axis]);
  return result;
}

Dims inverse_order(const Dims& order) {
  Dims inverse = order;
  for (size_t i = 0; i < order.size(); ++i) inverse[order[i]] = static_cast<int64_t>(i);
  return inverse;
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  const Shape& shorter = a.size() < b.size() ? a : b;
  Shape result = a.size() < b.size() ? b : a;
  for (size_t i = 0; i < shorter.size(); ++i) {
    int64_t& size = result[result.size() - shorter.size() + i];
    require(size == shorter[i] || size == 1 || shorter[i] == 1, "shapes ", a, " and ", b,
            " do not broadcast");
    if (size == 1) size = shorter[i];
  }
  return result;
}

bool broadcasts_to(const Shape& shape, const Shape& target) {
  if (shape.size() > target.size()) return false;
  return std::equal(shape.begin(), shape.end(), target.end() - shape.size(),
                    [](int64_t size, int64_t wanted) { return size == wanted || size == 1; });
}

Dims broadcast_strides(const Shape& shape, const Dims& strides, const Shape& target) {
  Dims result = Dims::filled(target.size() - shape.size(), 0);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    result.push_back(shape[axis] == 1 ? 0 : strides[axis]);
  }
  return result;
}

Dims row_major_strides(const Shape& shape) {
  Dims strides = shape;
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride = checked_multiply(stride, std::max<int64_t>(shape[axis], 1));
  }
  return strides;
}

AxisSplit split_at(const Shape& shape, size_t axis) {
  return {shape.slice(0, axis).product(), shape[axis], shape.slice(axis + 1).product()};
}

Dims index_at(int64_t position, const Shape& shape) {
  Dims index = shape;
  for (size_t axis = shape.size(); axis-- > 0;) {
    const int64_t size = std::max<int64_t>(shape[axis], 1);
    index[axis] = position % size;
    position /= size;
  }
  return index;
}

}  // namespace tenon
