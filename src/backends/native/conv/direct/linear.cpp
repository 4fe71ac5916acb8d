// A linear layer for inference, as a pointwise convolution whose pixels are its rows. One packing
// serves every number of rows and nothing is generated, so a new length costs nothing.

#include "ops/linear.hpp"

#include "backends/native/conv/direct/schedule.hpp"
#include "backends/native/matmul/gemm.hpp"
#include "core/shapes.hpp"
#include "runtime/dispatch/registry.hpp"

namespace tenon::native {
namespace direct {
namespace {

Kernel prepare_linear(const Linear& op, const Call& call) {
  call.require_floats();
  decline_unless(!call.training, "would pack the weight at every step of training");
  const Desc& weight = call.inputs[1];
  const int64_t features = weight.shape[0];
  const Shape pixels{1, weight.shape[1], 1, call.outputs[0].size() / features};
  const Descs as_images = {{pixels, DType::f32, Layout::channels_last(pixels)},
                           {weight.shape.joined({1, 1}), DType::f32}};
  const Dense dense(Conv{.activation = op.activation}, as_images, {.may_pair = may_pair(call)});

  Kernel kernel = call.row_major_kernel("direct_linear");
  dense.declare_pairs(kernel);
  dense.describe_weight(kernel.inputs[1], weight.has_layout(Layout::ordered(weight.shape, {1, 0})));
  kernel.outputs[0].in_place = {3};
  const Schedule schedule(dense, threads_for(call, dense.geometry().multiply_adds()));
  kernel.scratch_bytes = schedule.scratch_bytes();
  kernel.run = [=](const Buffers& buffers) {
    schedule.run({buffers.in(0), buffers.in(1), buffers.in(2)}, {buffers.out(), features},
                 {buffers.in(3), features}, buffers.scratch);
  };
  return kernel;
}

}  // namespace
}  // namespace direct

void implement_direct_linear(Registry& registry) {
  registry.implement(Backend::native, direct::prepare_linear, "direct");
}

}  // namespace tenon::native
