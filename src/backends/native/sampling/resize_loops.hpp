#pragma once

#include <vector>

#include "core/parallel.hpp"
#include "tenon/dims.hpp"
#include "tenon/dtype.hpp"

namespace tenon::native {

/// One axis of a resize, as ResizeTable has it, but with offsets into a dense array.
struct ResizeAxis {
  struct Tap {
    int64_t offset;  ///< In elements.
    double weight;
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
  /// Calls `visit(number, index)` for some lines of the output, with a position per outer axis.
  template <class Visit>
  void for_lines(Share lines, const Visit& visit) const {
    int64_t index[max_rank] = {};
    int64_t rest = lines.begin;
    for (size_t axis = outer.size(); axis-- > 0; rest /= outer[axis].size())
      index[axis] = rest % outer[axis].size();
    for (int64_t number = lines.begin; number < lines.end; ++number) {
      visit(number, index);
      for (size_t axis = outer.size(); axis-- > 0;) {
        if (++index[axis] < outer[axis].size()) break;
        index[axis] = 0;
      }
    }
  }

  std::vector<ResizeAxis> outer;
  ResizeAxis last;
  int64_t inner = 1;
  int64_t input_line = 1;  ///< In elements.
  double fill = 0;
};

/// `scratch` has room for one input line.
using ResizeLoop = void (*)(const ResizePlan& plan, const void* x, void* y, void* scratch,
                            Share lines);

/// For f32 and f64.
ResizeLoop blending_loop(DType dtype);

/// For any dtype, where each output is one input as it is.
ResizeLoop picking_loop(DType dtype);

}  // namespace tenon::native
