// Direct convolution for inference. It generates no code, keeps one packing for every image size,
// fetches weights ahead, and reads and writes slices of channels where they lie.

#include "backends/native/conv/direct/schedule.hpp"
#include "backends/native/conv/direct/sliding.hpp"
#include "backends/native/conv/volumes.hpp"
#include "backends/native/matmul/gemm.hpp"
#include "runtime/dispatch/registry.hpp"

namespace tenon::native {
namespace direct {
namespace {

Kernel prepare_depthwise(const Conv& op, const Call& call) {
  const Sliding sliding(OpOf<Conv>{op}, call.inputs);
  Kernel kernel = call.row_major_kernel("direct_depthwise");
  const int64_t x_stride = pixel_stride(kernel.inputs[0].desc = evenly_spaced(call.inputs[0]));
  const int64_t y_stride = pixel_stride(kernel.outputs[0].desc = evenly_spaced(call.outputs[0]));
  Sliding::describe_weight(kernel.inputs[1]);
  kernel.run = [=,
                threads = threads_for(call, 2 * sliding.multiply_adds())](const Buffers& buffers) {
    const Pixels<const float> x{buffers.in(0), x_stride};
    const Pixels<float> y{buffers.out(), y_stride};
    const auto input_row = [&](int64_t row) { return x + row * sliding.input()[3]; };
    parallel(threads, [&](int thread, int team) {
      const Share rows = share_of(sliding.output_rows(), thread, team);
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        sliding.run(row, input_row, buffers.in(1), buffers.in(2), y + row * sliding.output()[3]);
      }
    });
  };
  return kernel;
}

Kernel prepare_dense(const Conv& op, const Call& call) {
  const Dense dense(op, call.inputs, {.may_pair = may_pair(call)});
  Kernel kernel = call.row_major_kernel(dense.is_pointwise() ? "direct_pointwise" : "direct");
  dense.declare_pairs(kernel);
  dense.describe(kernel.inputs[0], kernel.inputs[1]);
  // The zeros of the border would spread a weight's NaN or infinity too far.
  kernel.inputs[1].needs_finite = dense.geometry().has_padding() && !call.relaxed_nan;
  const int64_t residual_stride =
      pixel_stride(kernel.inputs[3].desc = evenly_spaced(call.inputs[3]));
  const int64_t y_stride = pixel_stride(kernel.outputs[0].desc = evenly_spaced(call.outputs[0]));
  kernel.outputs[0].in_place = {3};

  const Schedule schedule(dense, threads_for(call, dense.geometry().multiply_adds()));
  kernel.scratch_bytes = schedule.scratch_bytes();
  kernel.run = [=](const Buffers& buffers) {
    schedule.run({buffers.in(0), buffers.in(1), buffers.in(2)}, {buffers.out(), y_stride},
                 {buffers.in(3), residual_stride}, buffers.scratch);
  };
  return kernel;
}

/// A signal is an image that is one pixel wide.
Kernel prepare_on_signals(Conv op, Call call) {
  const Window window = op.geometry(call.inputs).window;
  op.options = {window.stride.joined({1}), window.padding.joined({0}),
                window.padding_end.joined({0}), window.dilation.joined({1})};
  for (Descs* descs : {&call.inputs, &call.outputs}) {
    for (Desc& desc : *descs) {
      if (desc.rank() != 3) continue;
      desc.shape.push_back(1);
      desc.layout.strides.push_back(1);
    }
  }
  Kernel kernel = prepare_dense(op, call);
  const auto narrow = [](Desc& desc) {
    if (desc.rank() != 4) return;
    desc.shape.erase(3);
    desc.layout.strides.erase(3);
  };
  for (KernelInput& input : kernel.inputs) narrow(input.desc);
  narrow(kernel.outputs[0].desc);
  return kernel;
}

Kernel prepare_conv(const Conv& op, const Call& call) {
  call.require_floats();
  decline_unless(!call.training,
                 "direct convolution would pack the weight at every step of training");
  if (op.options.groups > 1) return prepare_depthwise(op, call);
  if (call.inputs[0].rank() == 5) return prepare_on_volumes(op, call, prepare_dense);
  return call.inputs[0].rank() == 3 ? prepare_on_signals(op, call) : prepare_dense(op, call);
}

}  // namespace
}  // namespace direct

void implement_direct_conv(Registry& registry) {
  registry.implement(Backend::native, direct::prepare_conv, "direct");
}

}  // namespace tenon::native
