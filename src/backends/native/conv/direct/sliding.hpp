#pragma once

#include "backends/native/conv/direct/pixels.hpp"
#include "core/function_ref.hpp"
#include "ops/window.hpp"
#include "runtime/dispatch/kernel.hpp"

namespace tenon::native::direct {

/// A 2-D depthwise convolution or max pool, computed one output row at a time.
class Sliding {
 public:
  /// Declines any other operator, and windows that have no loop.
  Sliding(const Op& op, DescSpan inputs);

  bool has_weight() const { return has_weight_; }
  static void describe_weight(KernelInput& weight);

  const Shape& input() const { return input_; }
  const Shape& output() const { return output_; }
  int64_t kernel_height() const { return window_.kernel[0]; }
  int64_t output_rows() const { return output_[0] * output_[2]; }
  double multiply_adds() const { return 1.0 * output_.product() * window_.kernel.product(); }

  /// Rows are counted through all images. `input_row` is asked for the rows under the window, in
  /// order.
  void run(int64_t row, FunctionRef<Pixels<const float>(int64_t)> input_row, const float* weight,
           const float* bias, Pixels<float> y) const;

 private:
  RowFunction function_ = nullptr;
  Window window_;
  Activation activation_;
  Shape input_;
  Shape output_;
  bool has_weight_ = false;
};

}  // namespace tenon::native::direct
