#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "ops/pool_geometry.hpp"

namespace tenon::native {

/// The windows of a pooling over channels-last bytes, with three spatial axes.
struct BytePool {
  explicit BytePool(const PoolGeometry& geometry) : channels(geometry.channels) {
    spans.fill({{0, 1, 1}});
    image_bytes = channels;
    for (size_t axis = geometry.rank(); axis-- > 0;) {
      const size_t place = 3 - geometry.rank() + axis;
      pitch[place] = image_bytes;
      step[place] = std::min(geometry.dilation(axis), geometry.input[axis]) * image_bytes;
      image_bytes *= geometry.input[axis];
      spans[place].resize(geometry.output[axis]);
      for (int64_t at = 0; at < geometry.output[axis]; ++at)
        spans[place][at] = geometry.span(axis, at);
    }
  }

  int64_t channels;
  int64_t image_bytes;
  std::array<int64_t, 3> pitch{};
  std::array<int64_t, 3> step{};  ///< From tap to tap.
  std::array<std::vector<PoolSpan>, 3> spans;
};

}  // namespace tenon::native
