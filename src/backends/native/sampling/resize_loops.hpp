#pragma once

#include <vector>

#include "core/parallel.hpp"
#include "tenon/dims.hpp"

namespace tenon::native {

/// One axis of a resize, as ResizeTable has it, but with taps ready for f32 arrays.
struct ResizeAxis {
  struct Tap {
    int64_t offset;  ///< In elements.
    float weight;
  };

  int64_t size() const { return static_cast<int64_t>(starts.size()) - 1; }

  std::vector<int64_t> starts;
  std::vector<Tap> taps;
  /// The taps in each row if all have as many, else 0.
  int64_t width = 0;
};

/// A dense array as [outer axes..., last resized axis, inner]. Each line of the output is made by
/// blending the input's lines along the outer axes, and then resampling that blend.
struct ResizePlan {
  std::vector<ResizeAxis> outer;
  ResizeAxis last;
  int64_t inner = 1;
  int64_t input_line = 1;  ///< In elements.
  float fill = 0;
};

/// `scratch` has room for one input line.
using ResizeLoop = void (*)(const ResizePlan& plan, const float* x, float* y, float* scratch,
                            Share lines);

ResizeLoop resize_loop();

}  // namespace tenon::native
