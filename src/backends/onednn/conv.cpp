#include "ops/conv.hpp"

#include "backends/onednn/mapping.hpp"
#include "core/parallel.hpp"

namespace tenon::onednn {
namespace {

/// oneDNN gives groups an axis of their own.
Shape grouped(Shape weight, int64_t groups) {
  if (groups == 1) return weight;
  weight[0] /= groups;
  weight.insert(0, groups);
  return weight;
}

/// Channels-last is oneDNN's fastest layout; an input that is already blocked stays so.
MemoryDesc activations(const Desc& x, const Shape& shape) {
  const Layout layout =
      x.layout.is_blocked() ? layout_like(x, shape) : Layout::channels_last(shape);
  return describe({shape, x.dtype, layout});
}

Kernel prepare_conv(const Conv& op, const Call& call) {
  const Desc& x = call.inputs[0];
  require_fast_floats(x.dtype);
  const ConvGeometry sizes = op.geometry(call.inputs);
  const Window& window = sizes.window;
  const Desc& bias = call.inputs[2];
  const ThreadGuard threads(threads_for(call, op.flops(call.inputs, call.outputs) / 2));
  const dnnl::convolution_forward::primitive_desc descriptor(
      engine(), dnnl::prop_kind::forward_inference, dnnl::algorithm::convolution_direct,
      activations(x, x.shape), describe_any(grouped(call.inputs[1].shape, sizes.groups), x.dtype),
      bias ? describe(bias.shape, bias.dtype) : MemoryDesc(), activations(x, sizes.output_shape()),
      dims_of(window.stride), dims_of(window.dilation, -1), dims_of(window.padding),
      dims_of(window.padding_end), epilogue_attributes(call.inputs[3].present, op.activation));

  Mapping mapping(call);
  mapping.input(DNNL_ARG_SRC, 0, descriptor.src_desc());
  mapping.weight(DNNL_ARG_WEIGHTS, 1, descriptor.weights_desc());
  mapping.input(DNNL_ARG_BIAS, 2, descriptor.bias_desc());
  mapping.output(DNNL_ARG_DST, 0, descriptor.dst_desc());
  mapping.addend(3);
  Kernel kernel = mapping.kernel(descriptor);
  guard_epilogue(kernel, call, op.activation);
  return kernel;
}

}  // namespace

void implement_conv(Registry& registry) { implement<Conv, prepare_conv>(registry); }

}  // namespace tenon::onednn
