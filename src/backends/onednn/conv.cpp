#include <map>

#include "backends/onednn/mapping.hpp"
#include "backends/onednn/sums.hpp"
#include "backends/onednn/window.hpp"
#include "core/parallel.hpp"
#include "core/shapes.hpp"
#include "ops/conv_backward.hpp"
#include "ops/deconv.hpp"
#include "ops/reduce.hpp"
#include "runtime/dispatch/plan.hpp"

namespace tenon::onednn {
namespace {

constexpr auto direct = dnnl::algorithm::convolution_direct;

/// Channels-last is oneDNN's fastest layout; a first input that is already blocked stays so.
MemoryDesc activations(const Call& call, const Shape& shape) {
  const Desc& model = call.inputs[0];
  require_fast_floats(model.dtype);
  const Layout layout =
      model.layout.is_blocked() ? layout_like(model, shape) : Layout::channels_last(shape);
  return describe({shape, model.dtype, layout});
}

/// oneDNN gives groups an axis of their own.
Shape grouped_weight(const ConvGeometry& sizes) {
  const Shape of_group =
      Shape{sizes.out_channels / sizes.groups, sizes.in_channels / sizes.groups}.joined(
          sizes.window.kernel);
  return sizes.groups == 1 ? of_group : Shape{sizes.groups}.joined(of_group);
}

/// A convolution in oneDNN's terms. Descriptors made while it lives get the threads that it merits.
struct Described {
  Described(const ConvGeometry& sizes, const Call& call)
      : threads(one_or_all_threads(call, sizes.multiply_adds())),
        x(activations(call, sizes.input_shape())),
        y(activations(call, sizes.output_shape())),
        weight(describe_any(grouped_weight(sizes), call.inputs[0].dtype)),
        stride(dims_of(sizes.window.stride)),
        dilation(dims_of(sizes.window.dilation, -1)),
        padding(dims_of(sizes.window.padding)),
        padding_end(dims_of(sizes.window.padding_end)) {
    require_modest(sizes.window, sizes.input);
  }

  dnnl::convolution_forward::primitive_desc forward(dnnl::prop_kind kind, const MemoryDesc& bias,
                                                    const dnnl::primitive_attr& attributes) const {
    return {engine(), kind,   direct,   x,       weight,      bias,
            y,        stride, dilation, padding, padding_end, attributes};
  }

  /// What a backward descriptor has to be shown. It must live until a variant is chosen.
  dnnl::convolution_forward::primitive_desc hint() const {
    return forward(dnnl::prop_kind::forward_training, {}, default_attributes());
  }

  ThreadGuard threads;
  MemoryDesc x;
  MemoryDesc y;
  MemoryDesc weight;
  dnnl::memory::dims stride;
  dnnl::memory::dims dilation;
  dnnl::memory::dims padding;
  dnnl::memory::dims padding_end;
};

MemoryDesc describe_bias(const Desc& bias) {
  return bias ? describe(bias.shape, bias.dtype) : MemoryDesc();
}

/// Replaces the implementation that oneDNN prefers by the one that the tuner asks for. The others
/// are numbered by name, since oneDNN's cache makes it list them in varying order, and repeatedly.
void choose_variant(dnnl::primitive_desc& descriptor, const Call& call) {
  if (call.variant == 0) return;
  const std::string preferred = descriptor.impl_info_str();
  std::map<std::string, dnnl::primitive_desc> others;
  while (descriptor.next_impl()) {
    const std::string name = descriptor.impl_info_str();
    if (name == preferred || others.contains(name)) continue;
    dnnl_primitive_desc_t copy = nullptr;
    dnnl::error::wrap_c_api(dnnl_primitive_desc_clone(&copy, descriptor.get()), "could not copy");
    others[name].reset(copy);
  }
  decline_unless(call.variant <= std::ssize(others), "has no further implementation");
  descriptor = std::next(others.begin(), call.variant - 1)->second;
}

/// Maps the inputs "x weight bias? residual?". Where `pads`, oneDNN may multiply weights by zeros
/// that stand for no element, which would spread a NaN too far.
Kernel layer_kernel(dnnl::primitive_desc descriptor, const Call& call, const Activation& activation,
                    bool pads, const MemoryDesc& plain_weight = {}) {
  choose_variant(descriptor, call);
  Mapping mapping(call);
  mapping.input(DNNL_ARG_SRC, 0, descriptor.src_desc(0));
  mapping.weight(DNNL_ARG_WEIGHTS, 1, descriptor.weights_desc(0), plain_weight).needs_finite =
      pads && !call.relaxed_nan;
  mapping.input(DNNL_ARG_BIAS, 2, descriptor.weights_desc(1));
  mapping.output(DNNL_ARG_DST, 0, descriptor.dst_desc(0));
  mapping.addend(3);
  Kernel kernel = mapping.kernel(descriptor);
  guard_epilogue(kernel, call, activation);
  return kernel;
}

Kernel prepare_conv(const Conv& op, const Call& call) {
  const ConvGeometry sizes = op.geometry(call.inputs);
  if (sizes.groups == 1) decline_slow_bf16_layer(call, call.outputs[0].size() / sizes.out_channels);
  require_short_sums(sizes.terms(), call.inputs[0].dtype, {1 << 16, 1 << 18});
  const Described conv(sizes, call);
  const auto descriptor =
      conv.forward(dnnl::prop_kind::forward_inference, describe_bias(call.inputs[2]),
                   epilogue_attributes(call.inputs[3].present, op.activation));
  return layer_kernel(descriptor, call, op.activation, sizes.has_padding());
}

Kernel prepare_deconv(const Deconv& op, const Call& call) {
  const ConvGeometry sizes = op.geometry(call.inputs);
  Described inverse(sizes, call);
  // oneDNN has no output padding, but takes a far padding that is less by as much.
  for (size_t axis = 0; axis < sizes.window.rank(); ++axis) {
    inverse.padding_end[axis] = sizes.window.position(axis, sizes.output[axis] - 1, 0) +
                                sizes.window.reach(axis) - sizes.input[axis];
  }
  // Its weights have the output channels before the input channels.
  const DType dtype = call.inputs[0].dtype;
  Desc weight(grouped_weight(sizes), dtype);
  const size_t first = sizes.groups == 1 ? 0 : 1;
  std::swap(weight.shape[first], weight.shape[first + 1]);
  std::swap(weight.layout.strides[first], weight.layout.strides[first + 1]);

  const dnnl::deconvolution_forward::primitive_desc descriptor(
      engine(), dnnl::prop_kind::forward_inference, dnnl::algorithm::deconvolution_direct,
      inverse.y, describe_any(weight.shape, dtype), describe_bias(call.inputs[2]), inverse.x,
      inverse.stride, inverse.dilation, inverse.padding, inverse.padding_end,
      epilogue_attributes(call.inputs[3].present, op.activation));
  return layer_kernel(descriptor, call, op.activation, true, describe(weight));
}

Kernel prepare_backward_data(const ConvBackwardData& op, const Call& call) {
  const Described conv(op.geometry(call.inputs), call);
  const auto hint = conv.hint();
  dnnl::convolution_backward_data::primitive_desc descriptor(
      engine(), direct, conv.x, conv.weight, conv.y, conv.stride, conv.dilation, conv.padding,
      conv.padding_end, hint, default_attributes());
  choose_variant(descriptor, call);

  Mapping mapping(call);
  mapping.input(DNNL_ARG_DIFF_DST, 0, descriptor.diff_dst_desc());
  mapping.weight(DNNL_ARG_WEIGHTS, 1, descriptor.weights_desc()).needs_finite = true;
  mapping.output(DNNL_ARG_DIFF_SRC, 0, descriptor.diff_src_desc());
  return mapping.kernel(descriptor);
}

/// The bias gradient as a native reduction of an f32 `dy`; null if that cannot read it as it lies.
PlanPointer plan_bias_gradient(const Desc& dy, const Call& call) {
  if (dy.dtype != DType::f32 || dy.layout.is_blocked()) return nullptr;
  Dims axes = all_axes(dy.rank());
  axes.erase(1);
  ActiveSettings settings = call.settings;
  settings.backend = Backend::native;
  const Desc* const operands[] = {&dy};
  return make_plan({.op = *make_op(Sum{{.axes = axes}}), .inputs = operands, .settings = settings});
}

Kernel weight_gradient_kernel(const ConvBackwardWeights& op, const Call& call) {
  decline_unless(call.wanted[0], "cannot give the gradient of the bias alone");
  const ConvGeometry sizes = op.geometry(call.inputs);
  decline_unless(
      call.inputs[0].dtype == DType::f32 || sizes.input.back() >= sizes.window.stride.back(),
      "is wrong in 16 bits where x is narrower than the stride");
  const Desc& dy = call.inputs[0];
  const int64_t pixels = dy.size() / sizes.out_channels;
  // The terms of a bias gradient are often alike, which is when a running sum drifts most. A
  // grouped layer does too little work to pay for another pass over dy.
  const PlanPointer bias_sum =
      call.wanted[1] && sizes.groups == 1 && pixels > one_sum.in_f32
          ? plan_bias_gradient(dy.with(layout_of(activations(call, dy.shape))), call)
          : nullptr;
  const bool sums_bias = call.wanted[1] && !bias_sum;
  const Described conv(sizes, call);
  const auto hint = conv.hint();
  dnnl::convolution_backward_weights::primitive_desc descriptor(
      engine(), direct, conv.x, conv.weight, describe_bias(sums_bias ? call.outputs[1] : Desc()),
      conv.y, conv.stride, conv.dilation, conv.padding, conv.padding_end, hint,
      default_attributes());
  choose_variant(descriptor, call);

  Mapping mapping(call);
  mapping.input(DNNL_ARG_SRC, 1, descriptor.src_desc());
  mapping.input(DNNL_ARG_DIFF_DST, 0, descriptor.diff_dst_desc()).needs_finite =
      sizes.has_padding();
  mapping.temporary(DNNL_ARG_DIFF_WEIGHTS, descriptor.diff_weights_desc());
  if (sums_bias) mapping.output(DNNL_ARG_DIFF_BIAS, 1, descriptor.diff_bias_desc());
  Kernel kernel = mapping.kernel(descriptor);

  // The gradient is left at the start of scratch, in a format that only oneDNN can read.
  const DType dtype = call.inputs[0].dtype;
  const auto unpacking = reorder_packing(descriptor.diff_weights_desc(),
                                         describe(grouped_weight(sizes), dtype), kernel.held_bytes);
  kernel.outputs[0] = {Desc(op.weight_shape, dtype)};
  if (bias_sum) {
    kernel.outputs[1] = {bias_sum->kernel.outputs[0].desc};
    kernel.scratch_bytes = std::max(kernel.scratch_bytes, bias_sum->kernel.scratch_bytes);
    kernel.held_bytes += bias_sum->bytes();
  }
  kernel.run = [compute = kernel.run, unpacking, bias_sum](const Buffers& buffers) {
    compute(buffers);
    unpacking->pack(buffers.scratch, buffers.outputs[0]);
    if (bias_sum) bias_sum->kernel.run({buffers.inputs, buffers.outputs + 1, buffers.scratch});
  };
  return kernel;
}

/// A large batch is taken a few images at a time, so that no running sum gets long.
Kernel prepare_backward_weights(const ConvBackwardWeights& op, const Call& call) {
  const Desc& dy = call.inputs[0];
  const int64_t pixels = dy.shape.slice(2).product();
  require_short_sums(pixels, dy.dtype, {1 << 19, 1 << 20});
  const int64_t most_pixels = dy.dtype == DType::f32 ? 1 << 18 : 1 << 20;
  const int64_t images = std::max<int64_t>(most_pixels / pixels, 1);
  if (dy.shape[0] <= images) return weight_gradient_kernel(op, call);

  Call arranged = call;
  for (Desc& input : arranged.inputs) input.layout = layout_of(activations(call, input.shape));
  return sum_over_batch(arranged, images,
                        [&](const Call& part) { return weight_gradient_kernel(op, part); });
}

}  // namespace

void implement_conv(Registry& registry) {
  implement<Conv, prepare_conv>(registry);
  implement<Deconv, prepare_deconv>(registry);
  implement<ConvBackwardData, prepare_backward_data>(registry);
  implement<ConvBackwardWeights, prepare_backward_weights>(registry);
}

}  // namespace tenon::onednn
