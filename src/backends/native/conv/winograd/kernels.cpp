// Joins Winograd convolution to the operators: what it takes, in which layouts, and when it
// declines.

#include "backends/native/conv/volumes.hpp"
#include "backends/native/conv/winograd/convolution.hpp"
#include "backends/native/conv/winograd/cost_model.hpp"
#include "backends/native/conv/winograd/weight_gradient.hpp"
#include "backends/native/simd/casts.hpp"
#include "ops/conv_backward.hpp"
#include "runtime/dispatch/cpu.hpp"
#include "runtime/dispatch/registry.hpp"

namespace tenon::native {
namespace winograd {
namespace {

Geometry accept(const ConvGeometry& conv, const Call& call) {
  decline_unless(call.settings.winograd, "Winograd is turned off");
  const DType dtype = call.inputs[0].dtype == DType::bf16 ? DType::bf16 : DType::f32;
  call.require_floats(dtype);
  const Window& window = conv.window;
  decline_unless(window.rank() == 2 && conv.groups == 1,
                 "Winograd needs two spatial axes and one group");
  for (const Dims* values : {&window.kernel, &window.stride, &window.dilation}) {
    decline_unless((*values)[0] == (*values)[1],
                   "Winograd needs the same kernel size, stride and dilation on both axes");
  }
  decline_unless(window.stride[0] == 1 || window.dilation[0] == 1,
                 "Winograd takes a stride or a dilation, not both");
  const Geometry geometry{.batch = conv.batch,
                          .in_channels = conv.in_channels,
                          .out_channels = conv.out_channels,
                          .in_height = conv.input[0],
                          .in_width = conv.input[1],
                          .out_height = conv.output[0],
                          .out_width = conv.output[1],
                          .pad_top = window.padding[0],
                          .pad_left = window.padding[1],
                          .kernel = window.kernel[0],
                          .stride = window.stride[0],
                          .dilation = window.dilation[0],
                          .dtype = dtype};
  decline_unless(has_variant(geometry), "Winograd has no tile for kernel ", geometry.kernel,
                 " with stride ", geometry.stride);
  return geometry;
}

/// The tile that the tuner asks for; 0 leaves it to the cost model.
int asked_tile(const Geometry& geometry, const Call& call) {
  if (call.variant == 0) return 0;
  const std::vector<Variant> accurate = accurate_variants(geometry);
  decline_unless(call.variant <= std::ssize(accurate), "Winograd has no further tile");
  return accurate[call.variant - 1].tile;
}

template <class S>
S if_faster(const Call& call, const Geometry& geometry, const Choice<S>& choice) {
  const bool has_pairs = geometry.dtype == DType::bf16 && cpu().bf16;
  const double speedup = choice.speedup / (has_pairs ? direct_bf16_speedup(geometry) : 1);
  decline_unless(call.variant > 0 || speedup >= least_speedup,
                 "Winograd would not be faster at this size");
  return choice.schedule;
}

/// A kernel that so far takes everything in row-major order, and needs its two factors finite.
Kernel base_kernel(const Call& call, Variant variant, int64_t scratch_floats) {
  Kernel kernel = call.row_major_kernel(text("winograd:F(", variant.tile, ",", variant.taps, ")"));
  kernel.inputs[0].needs_finite = kernel.inputs[1].needs_finite = !call.relaxed_nan;
  widen_all_but_data(kernel, {0, 1, 3});
  kernel.scratch_bytes = scratch_floats * sizeof(float);
  kernel.error_gain = variant.span() == 4 ? 2 : variant.span() == 6 ? 4 : 16;
  return kernel;
}

/// `desc` if its channels are adjacent, as they also are in a slice of channels; else
/// channels-last.
Desc with_adjacent_channels(const Desc& desc) {
  const bool adjacent = !desc.layout.is_blocked() && desc.layout.strides[1] == 1;
  return adjacent ? desc : desc.with(Layout::channels_last(desc.shape));
}

/// Folding a stride copies the input anyway, from any strides.
Desc input_desc(const Geometry& geometry, const Desc& desc) {
  return geometry.stride > 1 && !desc.layout.is_blocked() ? desc : with_adjacent_channels(desc);
}

template <class T>
Images<T> images(const Desc& desc, T* data) {
  if (!desc) return {};
  const Dims& strides = desc.layout.strides;
  const auto element_bytes = static_cast<int64_t>(size_of(desc.dtype));
  return {data, element_bytes, strides[0], strides[2], strides[3], strides[1]};
}

Filters<const void> row_major_filters(const Geometry& geometry, const void* data) {
  const int64_t area = geometry.kernel * geometry.kernel;
  return {data, geometry.in_channels * area, area, geometry.kernel, 1};
}

std::shared_ptr<const Packing> packing(const Geometry& geometry, const Schedule& schedule,
                                       const Routines& routines, int threads) {
  const FilterTransform transform(geometry, schedule.variant, routines);
  return std::make_shared<Packing>(Packing{
      .form = Form::of<FilterTransform>(schedule.variant.tile, geometry.stride, routines.panel()),
      .bytes = transform.floats() * sizeof(float),
      .pack = [=](const void* weight, void* packed) {
        transform.all_panels(row_major_filters(geometry, weight), static_cast<float*>(packed),
                             threads);
      }});
}

Kernel prepare_forward(const Conv& op, const Call& call) {
  if (call.inputs[0].rank() == 5) return prepare_on_volumes(op, call, prepare_forward);
  const Geometry geometry = accept(op.geometry(call.inputs), call);
  decline_unless(geometry.dtype == DType::f32 || as_ramp(op.activation).has_value(),
                 "Winograd does not fuse this activation in bf16");
  const Routines& routines = best_routines();
  const int threads = call.settings.threads;
  const Schedule schedule = if_faster(
      call, geometry,
      choose_schedule(geometry, routines, threads, !call.training, asked_tile(geometry, call)));
  const Convolution convolution(geometry, schedule, routines);

  Kernel kernel = base_kernel(call, schedule.variant, convolution.scratch_floats());
  const Desc x = kernel.inputs[0].desc = input_desc(geometry, call.inputs[0]);
  const Desc y = kernel.outputs[0].desc = with_adjacent_channels(call.outputs[0]);
  Desc residual;
  if (call.inputs[3]) {
    residual = kernel.inputs[3].desc = with_adjacent_channels(call.inputs[3]);
    kernel.outputs[0].in_place = {3};
  }
  kernel.inputs[0].avoids = Hazard::outlier;
  kernel.inputs[1].avoids = Hazard::one_sign;
  kernel.inputs[1].is_weight = true;
  if (schedule.weights == WeightTiming::ahead) {
    kernel.inputs[1].packing = packing(geometry, schedule, routines, threads);
  }
  kernel.run = [=, activation = op.activation](const Buffers& buffers) {
    convolution.run({.input = images(x, buffers.inputs[0]),
                     .weights = row_major_filters(geometry, buffers.inputs[1]),
                     .bias = buffers.in(2),
                     .addend = images(residual, buffers.inputs[3]),
                     .output = images(y, buffers.outputs[0]),
                     .activation = activation},
                    static_cast<float*>(buffers.scratch));
  };
  return kernel;
}

Kernel prepare_backward_data(const ConvBackwardData& op, const Call& call) {
  const Geometry forward = accept(op.geometry(call.inputs), call);
  decline_unless(forward.stride == 1, "Winograd needs stride 1 for this gradient");
  const Geometry geometry = transposed(forward);
  const Routines& routines = best_routines();
  const Schedule schedule =
      if_faster(call, geometry,
                choose_schedule(geometry, routines, call.settings.threads,
                                /*constant_weights=*/false, asked_tile(geometry, call)));
  const Convolution convolution(geometry, schedule, routines);

  Kernel kernel = base_kernel(call, schedule.variant, convolution.scratch_floats());
  const Desc dy = kernel.inputs[0].desc = with_adjacent_channels(call.inputs[0]);
  const Desc dx = kernel.outputs[0].desc = with_adjacent_channels(call.outputs[0]);
  kernel.inputs[0].avoids = Hazard::gradient_outlier;
  kernel.inputs[1].avoids = Hazard::one_sign_axis_1;
  kernel.inputs[1].is_weight = true;
  kernel.run = [=](const Buffers& buffers) {
    convolution.run(
        {.input = images(dy, buffers.inputs[0]),
         .weights = flipped_and_transposed(row_major_filters(forward, buffers.inputs[1]), forward),
         .output = images(dx, buffers.outputs[0])},
        static_cast<float*>(buffers.scratch));
  };
  return kernel;
}

Kernel prepare_backward_weights(const ConvBackwardWeights& op, const Call& call) {
  const Geometry geometry = accept(op.geometry(call.inputs), call);
  decline_unless(call.wanted[0], "Winograd does not help with the bias alone");
  const Routines& routines = best_routines();
  const GradientSchedule schedule =
      if_faster(call, geometry,
                choose_gradient_schedule(geometry, routines, call.settings.threads,
                                         asked_tile(geometry, call)));
  const WeightGradient gradient(geometry, schedule, routines);

  Kernel kernel = base_kernel(call, schedule.variant, gradient.scratch_floats());
  const Desc dy = kernel.inputs[0].desc = with_adjacent_channels(call.inputs[0]);
  const Desc x = kernel.inputs[1].desc = input_desc(geometry, call.inputs[1]);
  kernel.inputs[0].avoids = Hazard::gradient_outlier;
  kernel.inputs[1].avoids = Hazard::outlier;
  kernel.held_bytes = gradient.held_bytes();
  kernel.outputs[1].skipped = !call.wanted[1];
  kernel.run = [=](const Buffers& buffers) {
    gradient.run(images(x, buffers.inputs[1]), images(dy, buffers.inputs[0]), buffers.outputs[0],
                 buffers.out(1), static_cast<float*>(buffers.scratch));
  };
  return kernel;
}

}  // namespace
}  // namespace winograd

void implement_winograd(Registry& registry) {
  registry.implement(Backend::native, winograd::prepare_forward, "winograd");
  registry.implement(Backend::native, winograd::prepare_backward_data, "winograd");
  registry.implement(Backend::native, winograd::prepare_backward_weights, "winograd");
}

}  // namespace tenon::native
