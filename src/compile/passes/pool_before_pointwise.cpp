#include "compile/match.hpp"
#include "compile/passes.hpp"
#include "core/elements.hpp"
#include "ops/conv.hpp"
#include "ops/pool.hpp"

namespace tenon {

NDArray pool_before_pointwise(Graph& graph, const Node& node) {
  const auto* pool = node.op->as<AvgPool>();
  const Node* layer = pool != nullptr ? solely_made_by(node.inputs[0], Conv::names) : nullptr;
  if (!is_bare_layer(layer) || !node.op->open_attributes().empty() ||
      !layer->op->open_attributes().empty() || has_open(layer->inputs[1]->sizes))
    return {};
  // An average that is rounded to 16 bits may vanish, or lose the differences that weights magnify.
  if (is_half(node.output()->desc.dtype)) return {};

  const Window window = ConvGeometry(layer->inputs[0]->desc.shape, layer->inputs[1]->desc.shape,
                                     layer->op->as<Conv>()->options)
                            .window;
  const auto all_are = [](const Dims& dims, int64_t value) {
    return dims == Dims::filled(dims.size(), value);
  };
  // Padding that an average counts would thin out the bias.
  const bool commutes = all_are(window.kernel, 1) && all_are(window.stride, 1) &&
                        all_are(window.padding, 0) && all_are(window.padding_end, 0) &&
                        all_are(pool->options.padding, 0) && all_are(pool->options.padding_end, 0);
  if (!commutes || sized::product(node.output()->sizes) >= sized::product(node.inputs[0]->sizes))
    return {};

  Arrays inputs = graph.arrays(layer->inputs);
  inputs[0] = apply(*pool, {inputs[0]});
  graph.clear_name();
  graph.include_name(*layer);
  return dispatch_one(*layer->op, inputs);
}

}  // namespace tenon
