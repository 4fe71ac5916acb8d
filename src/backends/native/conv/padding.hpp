#pragma once

#include <algorithm>

#include "core/shapes.hpp"
#include "ops/conv.hpp"

namespace tenon::native {

/// The share of a convolution's taps along `axis` that fall into the input, and not its padding.
inline double share_in_input(const ConvGeometry& sizes, size_t axis) {
  const Window& window = sizes.window;
  const auto outputs_before = [&](int64_t position, int64_t tap) {
    const int64_t distance = std::max<int64_t>(position - window.position(axis, 0, tap), 0);
    return std::min(ceil_div(distance, window.stride[axis]), sizes.output[axis]);
  };
  double inside = 0;
  for (int64_t tap = 0; tap < window.kernel[axis]; ++tap)
    inside += static_cast<double>(outputs_before(sizes.input[axis], tap) - outputs_before(0, tap));
  return inside / (1.0 * sizes.output[axis] * window.kernel[axis]);
}

}  // namespace tenon::native
