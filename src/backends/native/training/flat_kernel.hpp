#pragma once

#include "core/elements.hpp"
#include "runtime/dispatch/kernel.hpp"

namespace tenon::native {

/// A kernel, yet without `run`, for a flat loop over f32 or f64: every input and output with the
/// shape of input `model` takes that input's order of axes, without gaps or blocks.
inline Kernel flat_kernel(const Call& call, size_t model, std::string name) {
  const Desc& given = call.inputs[model];
  decline_unless(!is_half(given.dtype), "does not compute in ", given.dtype);
  const Layout layout =
      given.layout.is_blocked() ? Layout::channels_last(given.shape) : given.dense_layout();
  Kernel kernel = call.row_major_kernel(std::move(name));
  const auto follow = [&](Desc& desc) {
    if (desc && desc.shape == given.shape) desc.layout = layout;
  };
  for (KernelInput& input : kernel.inputs) follow(input.desc);
  for (KernelOutput& output : kernel.outputs) follow(output.desc);
  return kernel;
}

}  // namespace tenon::native
