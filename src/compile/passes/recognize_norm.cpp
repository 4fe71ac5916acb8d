#include "compile/match.hpp"
#include "compile/passes.hpp"
#include "core/shapes.hpp"
#include "ops/kinds.hpp"
#include "ops/layer_norm.hpp"
#include "ops/reduce.hpp"

namespace tenon {
namespace {

/// A mean over all axes from `axis` on, which keeps them.
struct TrailingMean {
  Value* of = nullptr;
  int64_t axis = 0;
};

TrailingMean trailing_mean(const Value* value) {
  const Node* node = made_by(value, Mean::names);
  if (node == nullptr || !node->op->as<Mean>()->options.keep_dims) return {};
  const size_t rank = node->inputs[0]->desc.rank();
  const Dims axes = node->op->as<Mean>()->reduction().reduced_axes(rank);
  if (axes.empty() || axes != all_axes(rank).slice(rank - axes.size())) return {};
  return {node->inputs[0], axes[0]};
}

/// The options of the norm, if `root` is sqrt(mean(x^2) + epsilon).
std::optional<LayerNormOptions> match_root(const Value* root, const Value* x) {
  const Node* square_root = made_by(root, kind::sqrt);
  const Node* sum = square_root != nullptr ? made_by(square_root->inputs[0], kind::add) : nullptr;
  if (sum == nullptr) return std::nullopt;
  for (const size_t side : {0, 1}) {
    const std::optional<double> epsilon = scalar_of(sum->inputs[side]);
    const TrailingMean mean = trailing_mean(sum->inputs[1 - side]);
    if (!epsilon || !(*epsilon >= 0) || mean.of == nullptr) continue;
    const Product square = product_of(mean.of);
    if (square.coefficient == 1 && square.factors.size() == 2 && square.factors[0] == x &&
        square.factors[1] == x) {
      return LayerNormOptions{mean.axis, *epsilon};
    }
  }
  return std::nullopt;
}

Value* reciprocal_of(const Value* value) {
  if (const Node* inverse = made_by(value, kind::reciprocal)) return inverse->inputs[0];
  const Node* division = made_by(value, kind::divide);
  return division != nullptr && scalar_of(division->inputs[0]) == 1 ? division->inputs[1] : nullptr;
}

/// x / root, which is a layer norm if x is itself a difference from the same mean.
NDArray match_normalization(Graph& graph, const Node& node, Value* x, const Value* root) {
  const std::optional<LayerNormOptions> options = match_root(root, x);
  if (!options || !same_shape(x, node.output()) || x->desc.size() == 0) return {};
  if (const Node* difference = made_by(x, kind::subtract)) {
    const TrailingMean mean = trailing_mean(difference->inputs[1]);
    if (mean.of == difference->inputs[0] && mean.axis == options->axis) {
      return layer_norm(graph.array(mean.of), {}, {}, *options);
    }
  }
  return rms_norm(graph.array(x), {}, *options);
}

/// A scale, and then a bias, join a norm that lacks them.
NDArray match_affine(Graph& graph, const Node& node, const Value* normalized, Value* parameter) {
  const bool is_scale = node.op->is(kind::multiply);
  const Node* norm = solely_made_by(normalized, LayerNorm::names);
  if (norm == nullptr && is_scale) norm = solely_made_by(normalized, RmsNorm::names);
  if (norm == nullptr || parameter->producer != nullptr) return {};
  const auto* layer = norm->op->as<LayerNorm>();
  const bool has_bias = layer != nullptr && norm->inputs[2] != nullptr;
  if (has_bias || (is_scale && norm->inputs[1] != nullptr)) return {};

  const int64_t axis = (layer != nullptr ? layer->options : norm->op->as<RmsNorm>()->options).axis;
  const Sizes shape = part_of(normalized->sizes, normalize_axis(axis, normalized->desc.rank()));
  const bool fits = same_shape(node.output(), normalized) &&
                    same(parameter->sizes, aligned(shape, parameter->desc.rank()));
  if (!fits ||
      (norm->inputs[1] != nullptr && norm->inputs[1]->desc.dtype != parameter->desc.dtype)) {
    return {};
  }
  graph.include_name(*norm);
  Arrays inputs = graph.arrays(norm->inputs);
  inputs[is_scale ? 1 : 2] = sized::reshape(graph.array(parameter), shape);
  return dispatch_one(*norm->op, inputs);
}

}  // namespace

NDArray recognize_norm(Graph& graph, const Node& node) {
  if (node.op->is(kind::divide))
    return match_normalization(graph, node, node.inputs[0], node.inputs[1]);
  if (!node.op->is(kind::multiply) && !node.op->is(kind::add)) return {};
  for (const size_t side : {0, 1}) {
    Value* const first = node.inputs[side];
    Value* const second = node.inputs[1 - side];
    NDArray result = match_affine(graph, node, first, second);
    if (!result.defined() && node.op->is(kind::multiply)) {
      result = match_normalization(graph, node, first, reciprocal_of(second));
    }
    if (result.defined()) return result;
  }
  return {};
}

}  // namespace tenon
