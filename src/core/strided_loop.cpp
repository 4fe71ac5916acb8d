#include "core/strided_loop.hpp"

#include "core/desc.hpp"

namespace tenon {

StridedLoop::StridedLoop(const Shape& shape, std::span<const Dims> strides)
    : size_(shape.product()) {
  const Dims order = Desc(shape, DType::u8, {strides[0]}).axis_order();
  for (size_t i = shape.size(); i-- > 0;) {
    const int64_t axis = order[i];
    if (shape[axis] == 1) continue;
    Offsets steps{};
    bool continues = rank_ > 0;
    for (size_t operand = 0; operand < strides.size(); ++operand) {
      steps[operand] = strides[operand][axis];
      continues = continues && steps[operand] == steps_[rank_ - 1][operand] * extents_[rank_ - 1];
    }
    if (continues) {
      extents_[rank_ - 1] *= shape[axis];
    } else {
      extents_[rank_] = shape[axis];
      steps_[rank_++] = steps;
    }
  }
  if (rank_ == 0) {
    extents_[rank_] = 1;
    steps_[rank_++].fill(1);
  }
}

StridedLoop StridedLoop::without_axes(size_t first, size_t second) const {
  StridedLoop rest = *this;
  rest.rank_ = 0;
  rest.size_ = 1;
  for (size_t axis = 0; axis < rank_; ++axis) {
    if (axis == first || axis == second) continue;
    rest.size_ *= rest.extents_[rest.rank_] = extents_[axis];
    rest.steps_[rest.rank_++] = steps_[axis];
  }
  if (rest.rank_ == 0) rest.extents_[rest.rank_++] = 1;
  return rest;
}

StridedLoop::Offsets StridedLoop::seek(int64_t position,
                                       std::array<int64_t, max_rank>& index) const {
  Offsets offsets{};
  for (size_t axis = 0; axis < rank_ && position > 0; ++axis) {
    index[axis] = position % extents_[axis];
    position /= extents_[axis];
    for (size_t i = 0; i < max_operands; ++i) offsets[i] += index[axis] * steps_[axis][i];
  }
  return offsets;
}

}  // namespace tenon
