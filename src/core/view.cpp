#include "core/view.hpp"

#include "core/shapes.hpp"

namespace tenon {
namespace {

/// Drops the axes of size 1 and joins neighbours that one stride can walk.
View merged(const Shape& shape, const Dims& strides) {
  View result;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    if (!result.shape.empty() && result.strides.back() == strides[axis] * shape[axis]) {
      result.shape.back() *= shape[axis];
      result.strides.back() = strides[axis];
    } else {
      result.shape.push_back(shape[axis]);
      result.strides.push_back(strides[axis]);
    }
  }
  return result;
}

}  // namespace

View View::whole(const Shape& shape) { return {shape, row_major_strides(shape), 0}; }

std::optional<View> View::reshaped(const Shape& target) const {
  View result{target, row_major_strides(target), offset};
  if (shape.product() <= 1) return result;

  // Each merged axis must split into whole axes of the target, from the fastest on.
  const View runs = merged(shape, strides);
  size_t run = runs.shape.size() - 1;
  int64_t used = 1;
  for (size_t axis = target.size(); axis-- > 0;) {
    if (used == runs.shape[run] && run > 0 && target[axis] != 1) {
      --run;
      used = 1;
    }
    result.strides[axis] = runs.strides[run] * used;
    used *= target[axis];
    if (runs.shape[run] % used != 0) return std::nullopt;
  }
  return result;
}

std::optional<View> View::restrided(const Shape& base, const Dims& base_strides) const {
  if (shape.product() == 0) return whole(shape);

  // Each axis of the view must move along one merged axis of the base, and stay inside it.
  const View runs = merged(base, base_strides);
  const Dims logical = row_major_strides(runs.shape);
  Dims reach = index_at(offset, runs.shape);
  View result{shape, strides, offset_of(reach, runs.strides)};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1 || strides[axis] == 0) continue;
    size_t run = 0;
    while (logical[run] > strides[axis]) ++run;
    if (strides[axis] % logical[run] != 0) return std::nullopt;
    const int64_t step = strides[axis] / logical[run];
    reach[run] += step * (shape[axis] - 1);
    if (reach[run] >= runs.shape[run]) return std::nullopt;
    result.strides[axis] = step * runs.strides[run];
  }
  return result;
}

}  // namespace tenon
