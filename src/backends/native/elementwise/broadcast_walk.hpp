#pragma once

#include <optional>

#include "backends/native/elementwise/vector_loops.hpp"
#include "core/function_ref.hpp"
#include "core/strided_loop.hpp"
#include "runtime/dispatch/kernel.hpp"

namespace tenon::native {

/// The layout for a new elementwise result: dense, and like the first input that has its shape.
Layout result_layout(const Call& call);

/// Cuts an elementwise call with up to three broadcast inputs of any strides into stretches.
///
/// Short rows, such as the channels of one pixel, are taken many at a time. Inputs that are neither
/// consecutive nor constant along a stretch are gathered into a small tile.
class BroadcastWalk {
 public:
  /// Sets the layouts that `kernel`, which takes everything as given, reads and writes.
  BroadcastWalk(const Call& call, Kernel& kernel);

  /// Calls `body` on the available threads with stretches that cover the output once.
  void run(const Buffers& buffers, int64_t cost, FunctionRef<void(Stretch&)> body) const;

 private:
  enum class Access : uint8_t { direct, repeated, gathered };

  struct Source {
    Access access = Access::direct;
    DType dtype = DType::f32;
    int64_t column_step = 0;
    int64_t row_step = 0;
  };

  void run_rows(const Buffers& buffers, int64_t begin, int64_t end,
                FunctionRef<void(Stretch&)> body) const;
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
