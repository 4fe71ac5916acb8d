#pragma once

#include <algorithm>

#include "ops/window.hpp"
#include "runtime/dispatch/kernel.hpp"

namespace tenon::onednn {

/// Declines a window that dwarfs its input. oneDNN sizes buffers and 32-bit offsets by the window,
/// so it would run out of memory or fail while generating code.
inline void require_modest(const Window& window, const Dims& input) {
  constexpr int64_t always_safe = 64;
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    const int64_t longest = std::max({window.stride[axis], window.dilation[axis],
                                      window.padding[axis], window.padding_end[axis]});
    decline_unless(longest <= std::max(input[axis], always_safe),
                   "is not safe with a stride, dilation or padding far larger than the input");
  }
}

}  // namespace tenon::onednn
