#include "backends/native/conv/direct/sliding.hpp"

#include "ops/conv.hpp"
#include "ops/pool.hpp"

namespace tenon::native::direct {

Sliding::Sliding(const Op& op, DescSpan inputs) : input_(inputs[0].shape) {
  decline_unless(input_.size() == 4, "direct convolution needs two spatial axes");
  if (const auto* conv = op.as<Conv>()) {
    const ConvGeometry sizes = conv->geometry(inputs);
    decline_unless(
        sizes.groups == sizes.in_channels && sizes.groups == sizes.out_channels && !inputs[3],
        "direct convolution needs one group, or one per channel and no residual");
    window_ = sizes.window;
    output_ = sizes.output_shape();
    activation_ = conv->activation;
    has_weight_ = true;
    function_ = routines().depthwise(window_.kernel[1], window_.stride[1]);
  } else if (const auto* pool = op.as<MaxPool>()) {
    const PoolGeometry sizes = pool->geometry(inputs);
    window_ = sizes.window.value_or(Window{});
    output_ = sizes.output_shape();
    function_ = routines().max_pool;
  }
  decline_unless(function_ != nullptr && window_.kernel[0] <= tallest_window &&
                     window_.dilation.product() == 1 && window_.padding[1] < window_.kernel[1],
                 "direct convolution has no loop for this window");
}

void Sliding::describe_weight(KernelInput& weight) {
  weight.desc.layout = Layout::ordered(weight.desc.shape, {1, 2, 3, 0});
  weight.is_weight = true;
}

void Sliding::run(int64_t row, FunctionRef<Pixels<const float>(int64_t)> input_row,
                  const float* weight, const float* bias, Pixels<float> y) const {
  WindowRow job{.x = {},
                .x_width = input_[3],
                .x_stride = 0,
                .kernel_height = window_.kernel[0],
                .kernel_width = window_.kernel[1],
                .stride = window_.stride[1],
                .padding = window_.padding[1],
                .channels = input_[1],
                .weight = weight,
                .bias = bias,
                .y = y.data,
                .y_width = output_[3],
                .y_stride = y.stride,
                .bounds = bounds_of(activation_).value_or(Bounds{})};
  for (int64_t tap = 0; tap < job.kernel_height; ++tap) {
    const int64_t inner = window_.position(0, row % output_[2], tap);
    if (inner < 0 || inner >= input_[2]) continue;
    const Pixels<const float> x = input_row(row / output_[2] * input_[2] + inner);
    job.x[tap] = x.data;
    job.x_stride = x.stride;
  }
  function_(job);
  activate(y, output_[3], output_[1], activation_);
}

}  // namespace tenon::native::direct
