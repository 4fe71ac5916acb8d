#include "backends/native/simd/channel_layout.hpp"

namespace tenon::native {

bool has_channels_innermost(const Desc& desc, size_t axis) {
  if (desc.shape[axis] == 1) return false;
  if (desc.layout.is_blocked()) return desc.layout.block_axis == static_cast<int>(axis);
  const Dims& strides = desc.layout.strides;
  for (size_t other = axis + 1; other < desc.rank(); ++other) {
    if (desc.shape[other] > 1 && strides[other] < strides[axis]) return false;
  }
  return true;
}

Layout nearest_channel_layout(const Desc& desc, size_t axis) {
  if (!has_channels_innermost(desc, axis)) return Layout::row_major(desc.shape);
  Dims order = all_axes(desc.rank());
  order.erase(axis);
  order.push_back(static_cast<int64_t>(axis));
  return Layout::ordered(desc.shape, order);
}

void skip_unwanted(Kernel& kernel, const Call& call) {
  for (size_t i = 0; i < kernel.outputs.size(); ++i) kernel.outputs[i].skipped = !call.wanted[i];
}

}  // namespace tenon::native
