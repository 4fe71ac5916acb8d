#include "compile/match.hpp"
#include "compile/passes.hpp"
#include "ops/deconv.hpp"
#include "tenon/ops/rearrange.hpp"
#include "tenon/ops/views.hpp"

namespace tenon {

// With a stride of s, output s t + p is a convolution at t with every s-th tap from p on. All
// phases p together are one convolution, whose channels-last result is the deconvolution's as it
// lies.
NDArray deconv_to_conv(Graph& graph, const Node& node) {
  const auto* deconv = node.op->as<Deconv>();
  if (deconv == nullptr || node.inputs[0]->desc.rank() != 3 || node.inputs[3] != nullptr ||
      !node.op->open_attributes().empty() || node.output()->desc.size() == 0) {
    return {};
  }
  const Value* const bias = node.inputs[2];
  if (!node.inputs[1]->constant || (bias != nullptr && !bias->constant)) return {};
  const Shape& shape = node.inputs[1]->desc.shape;
  const ConvGeometry geometry = deconv->geometry(node.inputs[0]->desc.shape, shape);
  const Window& window = geometry.window;
  const int64_t stride = window.stride[0];
  const int64_t taps = shape[2] / stride;
  const Dims& extra = deconv->options.output_padding;
  if (geometry.groups != 1 || window.dilation[0] != 1 || shape[2] % stride != 0 ||
      (!extra.empty() && extra[0] > window.padding_end[0])) {
    return {};
  }

  const Arrays inputs = graph.arrays(node.inputs);
  const NDArray by_phase = flip(reshape(inputs[1], {shape[0], shape[1], taps, stride}), {2});
  const NDArray weight = reshape(transpose(by_phase, {3, 1, 0, 2}), {-1, shape[0], taps});
  const NDArray phases =
      apply(Conv{{.padding = {taps - 1}}, deconv->activation},
            {inputs[0], weight, bias != nullptr ? tile(inputs[2], {stride}) : NDArray()});
  const Sizes& y = node.output()->sizes;
  const NDArray whole = sized::reshape(swap_axes(phases, 1, 2), {y[0], -1, y[1]});
  return swap_axes(sized::slice(whole, 1, window.padding[0], window.padding[0] + y[2]), 1, 2);
}

}  // namespace tenon
