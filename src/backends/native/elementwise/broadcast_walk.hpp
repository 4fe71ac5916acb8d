#pragma once

#include <optional>

#include "backends/native/elementwise/vector_loops.hpp"
#include "core/function_ref.hpp"
#include "core/strided_loop.hpp"
#include "runtime/dispatch/kernel.hpp"

namespace tenon::native {

/// The layout for a new elementwise result: dense, and like the first input that has its shape.
Layout result_layout(const Call& call);

/// A stretch of a call that may have more than three inputs.
struct WideStretch : Stretch {
  static constexpr size_t most_inputs = 16;

  const void* all[most_inputs];
};

/// Cuts an elementwise call with broadcast inputs of any strides into stretches.
///
/// Short rows, such as the channels of one pixel, are taken many at a time. Inputs that are neither
/// consecutive nor constant along a stretch are gathered into a small tile.
class BroadcastWalk {
 public:
  /// The inputs of f32 for which there are tiles.
  static constexpr size_t most_gathered_floats = 8;

  /// Sets the layouts that `kernel`, which takes everything as given, reads and writes. Declines if
  /// the inputs have more than three sets of strides, beside the output's and those of a scalar.
  BroadcastWalk(const Call& call, Kernel& kernel);

  /// Calls `body` on the available threads with stretches that cover the output once.
  void run(const Buffers& buffers, int64_t cost, FunctionRef<void(WideStretch&)> body) const;
  /// Whether the input is a single element in each stretch.
  bool repeats(size_t input) const { return sources_[input].access == Access::repeated; }

 private:
  enum class Access : uint8_t { direct, repeated, gathered };

  struct Source {
    Access access = Access::direct;
    DType dtype = DType::f32;
    int64_t column_step = 0;
    int64_t row_step = 0;
    /// The operand of the loop whose offsets it shares; none if it is one element throughout.
    std::optional<size_t> operand = {};
    /// Where its tile begins, in bytes.
    size_t tile = 0;
  };

  void run_rows(const Buffers& buffers, int64_t begin, int64_t end,
                FunctionRef<void(WideStretch&)> body) const;
  void zero_padding(void* out) const;

  /// Over rows of `width_` elements; operand 0 is the output.
  std::optional<StridedLoop> rows_;
  int64_t width_ = 1;
  int64_t rows_at_once_ = INT64_MAX;
  std::vector<Source> sources_;
  Desc output_;
  bool is_padded_ = false;
};

}  // namespace tenon::native
