#include "core/desc.hpp"

#include <algorithm>

#include "core/errors.hpp"
#include "core/shapes.hpp"

namespace tenon {
namespace {

/// How many strides an axis takes up.
int64_t steps_along(const Desc& desc, size_t axis) {
  const bool is_block_axis = static_cast<int>(axis) == desc.layout.block_axis;
  return is_block_axis ? ceil_div(desc.shape[axis], desc.layout.block_size) : desc.shape[axis];
}

}  // namespace

Desc::Desc(const Shape& sizes, DType type) : shape(sizes), dtype(type), present(true) {
  validate_shape(shape);
  require(dtype <= DType::u64, "there is no dtype number ", static_cast<int>(dtype));
  layout = Layout::row_major(shape);
}

int64_t Desc::span() const {
  int64_t count = layout.block_size;
  for (size_t axis = 0; axis < rank(); ++axis) {
    if (shape[axis] == 0) return 0;
    count += (steps_along(*this, axis) - 1) * layout.strides[axis];
  }
  return count;
}

bool Desc::has_layout(const Layout& other) const {
  if (other.strides.size() != layout.strides.size()) return false;
  bool same = layout.block_axis == other.block_axis && layout.block_size == other.block_size;
  for (size_t axis = 0; axis < layout.strides.size(); ++axis) {
    if (shape[axis] == 0) return true;
    same &= shape[axis] == 1 || layout.strides[axis] == other.strides[axis];
  }
  return same;
}

bool Desc::is_dense() const { return has_layout(dense_layout()); }

bool Desc::is_padded() const {
  return layout.is_blocked() && shape[layout.block_axis] % layout.block_size != 0;
}

bool Desc::overlaps_itself() const {
  if (size() == 0) return false;
  const Dims order = axis_order();
  int64_t covered = layout.block_size;
  for (size_t i = rank(); i-- > 0;) {
    const int64_t steps = steps_along(*this, order[i]);
    if (steps == 1) continue;
    if (layout.strides[order[i]] < covered) return true;
    covered += (steps - 1) * layout.strides[order[i]];
  }
  return false;
}

Dims Desc::axis_order() const {
  Dims order = all_axes(rank());
  const auto moves = [&](size_t axis) { return shape[axis] > 1 && layout.strides[axis] != 0; };
  for (size_t i = 0; i < rank(); ++i) {
    for (size_t j = i + 1; j < rank(); ++j) {
      if (moves(i) && moves(j) && layout.strides[order[j]] > layout.strides[order[i]]) {
        std::swap(order[i], order[j]);
      }
    }
  }
  return order;
}

bool Desc::operator==(const Desc& other) const {
  return present == other.present && dtype == other.dtype && shape == other.shape &&
         has_layout(other.layout);
}

std::string to_string(const Desc& desc) {
  if (!desc) return "none";
  const std::string type = text(desc.dtype, desc.shape);
  return desc.is_row_major() ? type : text(type, " ", to_string(desc.layout, desc.shape));
}

void validate_layout(const Layout& layout, const Shape& shape) {
  require(layout.strides.size() == shape.size(), "the layout has strides ", layout.strides,
          ", but the shape is ", shape);
  const bool fits_block = layout.is_blocked()
                              ? layout.block_axis < static_cast<int>(shape.size()) &&
                                    layout.block_size >= 1 && shape.size() < max_rank
                              : layout.block_size == 1;
  require(fits_block, "blocks of ", layout.block_size, " along axis ", layout.block_axis,
          " do not fit shape ", shape);
  int64_t span = layout.block_size;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    require(layout.strides[axis] >= 0, "strides ", layout.strides, " must not be negative");
    span = checked_add(span, checked_multiply(shape[axis], layout.strides[axis]));
  }
  validate_shape({span});
  require(!Desc(shape, DType::u8, layout).overlaps_itself(), "strides ", layout.strides,
          " put several elements of shape ", shape, " in one place");
}

}  // namespace tenon
