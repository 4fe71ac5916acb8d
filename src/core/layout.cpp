#include "tenon/layout.hpp"

#include "core/desc.hpp"
#include "core/errors.hpp"
#include "core/shapes.hpp"

namespace tenon {

Layout Layout::row_major(const Shape& shape) { return {row_major_strides(shape)}; }

Layout Layout::channels_last(const Shape& shape) {
  if (shape.size() < 3) return row_major(shape);
  Dims order = all_axes(shape.size());
  order.erase(1);
  order.push_back(1);
  return ordered(shape, order);
}

Layout Layout::ordered(const Shape& shape, const Dims& order) {
  require(order.size() == shape.size(), "the order ", order, " must name each axis of ", shape);
  const Dims axes = normalize_axes(order, shape.size());
  return {permuted(row_major_strides(permuted(shape, axes)), inverse_order(axes))};
}

Layout Layout::blocked(const Shape& shape, int size, int axis) {
  validate_shape(shape);
  require(size >= 1, "a block must hold at least 1 element, not ", size);
  require(shape.size() < max_rank, "a blocked array has at most ", max_rank - 1, " axes");
  const size_t block_axis = normalize_axis(axis, shape.size());
  Shape outer = shape;
  outer[block_axis] = ceil_div(shape[block_axis], size);
  outer.push_back(size);
  return {row_major_strides(outer).slice(0, shape.size()), static_cast<int>(block_axis), size};
}

std::string to_string(const Layout& layout, const Shape& shape) {
  if (layout.is_blocked()) {
    return text("blocks of ", layout.block_size, " along axis ", layout.block_axis);
  }
  const Desc desc(shape, DType::u8, layout);
  if (desc.is_row_major()) return "row-major";
  if (desc.is_channels_last()) return "channels-last";
  return text("strides ", layout.strides);
}

}  // namespace tenon
