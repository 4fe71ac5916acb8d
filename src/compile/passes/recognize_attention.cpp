#include <algorithm>
#include <cmath>

#include "compile/match.hpp"
#include "compile/passes.hpp"
#include "compile/passes/ranges.hpp"
#include "core/shapes.hpp"
#include "ops/attention.hpp"
#include "ops/dropout.hpp"
#include "ops/kinds.hpp"
#include "ops/matmul.hpp"
#include "ops/softmax.hpp"
#include "ops/views.hpp"
#include "tenon/ops/unary.hpp"
#include "tenon/ops/views.hpp"

namespace tenon {
namespace {

/// Is added to the scores, or if it is bool shows or hides them.
struct Mask {
  Value* value;
  bool hides = false;
};

/// The parts of scale * q k^T with its masks, in the order in which they apply.
struct Scores {
  Value* query = nullptr;
  Value* transposed_key = nullptr;
  double scale = 1;
  std::vector<Mask> masks;
  std::optional<double> hidden_score;
};

/// Takes numeric factors off a value, and multiplies them into `scale`.
Value* unscaled(Value* value, double& scale) {
  const Product product = product_of(value);
  if (product.factors.size() != 1 || !same_shape(product.factors[0], value)) return value;
  scale *= product.coefficient;
  return product.factors[0];
}

std::optional<Scores> match_product(Value* value) {
  Scores scores;
  const Node* product = solely_made_by(unscaled(value, scores.scale), Matmul::names);
  if (product == nullptr) return std::nullopt;
  scores.query = unscaled(product->inputs[0], scores.scale);
  scores.transposed_key = unscaled(product->inputs[1], scores.scale);
  return scores;
}

std::optional<Scores> match_scores(Value* value, size_t most_masks) {
  const Node* sum = solely_made_by(value, kind::add);
  const Node* choice = solely_made_by(value, kind::where);
  if (most_masks == 0 || (sum == nullptr && choice == nullptr)) return match_product(value);
  for (const size_t side : {0, 1}) {
    Value* const unmasked = sum != nullptr ? sum->inputs[side] : choice->inputs[1 + side];
    const std::optional<double> fill =
        choice != nullptr ? scalar_of(before_broadcast(choice->inputs[2 - side])) : std::nullopt;
    if (!same_shape(unmasked, value) || (choice != nullptr && !(fill && *fill < INFINITY)))
      continue;
    std::optional<Scores> scores = match_scores(unmasked, most_masks - 1);
    if (!scores || (fill && scores->hidden_score.value_or(*fill) != *fill)) continue;
    if (fill) scores->hidden_score = fill;
    scores->masks.push_back(
        {before_broadcast(sum != nullptr ? sum->inputs[1 - side] : choice->inputs[0]),
         choice != nullptr && side == 1});
    return scores;
  }
  return std::nullopt;
}

/// The softmax behind `weights`, also through the where(is_nan(p), 0, p) that exporters add.
const Node* match_softmax(const Value* weights) {
  const Node* guard = solely_made_by(weights, kind::where);
  if (guard == nullptr) return solely_made_by(weights, Softmax::names);
  const Node* test = solely_made_by(guard->inputs[0], kind::is_nan);
  const Value* guarded = guard->inputs[2];
  const bool matches = test != nullptr && test->inputs[0] == guarded && guarded->uses == 2 &&
                       scalar_of(guard->inputs[1]) == 0 && same_shape(guarded, weights);
  return matches ? made_by(guarded, Softmax::names) : nullptr;
}

bool adds_nothing(Graph& graph, Value* mask) {
  if (!mask->constant || mask->desc.dtype != DType::f32) return false;
  const std::vector<float> values = graph.array(mask).to_vector<float>();
  return std::ranges::all_of(values, [](float value) { return value == 0; });
}

/// The [B, heads, S, D] array whose heads were each repeated, by a broadcast along a new axis, to
/// give `value`.
NDArray before_repetition(Graph& graph, const Value* value) {
  const Node* merging = made_by(value, Reshape::names);
  if (merging == nullptr || value->desc.rank() != 4 || merging->inputs[0]->desc.rank() != 5)
    return {};
  const Sizes& repeated = merging->inputs[0]->sizes;
  Value* const source = before_broadcast(merging->inputs[0]);
  const Sizes shape = joined(part_of(repeated, 0, 2), part_of(repeated, 3));
  const bool matches =
      same(value->sizes[0], shape[0]) && same(part_of(value->sizes, 2), part_of(shape, 2)) &&
      same(aligned(source->sizes, 5), Sizes{shape[0], shape[1], 1, shape[2], shape[3]});
  return matches ? sized::reshape(graph.array(source), shape) : NDArray();
}

NDArray key_before_repetition(Graph& graph, const Value* transposed_key) {
  const Node* transposition = made_by(transposed_key, Transpose::names);
  if (transposition == nullptr || transposed_key->desc.rank() != 4) {
    const NDArray transposed = before_repetition(graph, transposed_key);
    return transposed.defined() ? swap_axes(transposed, 2, 3) : NDArray();
  }
  const bool swaps = transposition->op->as<Transpose>()->full_order(4) == Dims{0, 1, 3, 2};
  return swaps ? before_repetition(graph, transposition->inputs[0]) : NDArray();
}

/// Query, key and value with four axes and one batch. Keys and values keep their fewer heads.
Arrays operands_by_heads(Graph& graph, const Scores& scores, Value* value, const Sizes& result) {
  const auto with_four_axes = [&](Value* part) {
    return sized::reshape(graph.array(part), aligned(part->sizes, 4));
  };
  Arrays parts = {with_four_axes(scores.query), key_before_repetition(graph, scores.transposed_key),
                  before_repetition(graph, value)};
  const auto heads_of = [&](size_t part) { return sized::size(parts[part], 1); };
  if (!parts[1].defined() || !parts[2].defined() || !same(heads_of(1), heads_of(2))) {
    parts[1] = swap_axes(with_four_axes(scores.transposed_key), 2, 3);
    parts[2] = with_four_axes(value);
  }
  const Size key_heads = same(heads_of(1), heads_of(2)) ? heads_of(1) : result[1];
  for (size_t i = 0; i < parts.size(); ++i) {
    const Sizes own = sized::shape(parts[i]);
    const Sizes wanted = {result[0], i == 0 ? result[1] : key_heads, own[2], own[3]};
    if (!same(own, wanted)) parts[i] = sized::broadcast_to(parts[i], wanted);
  }
  return parts;
}

}  // namespace

NDArray recognize_attention(Graph& graph, const Node& node) {
  if (!node.op->is(Matmul::names)) return {};
  const Node* dropout = solely_made_by(node.inputs[0], Dropout::names);
  const Node* softmax = match_softmax((dropout != nullptr ? dropout : &node)->inputs[0]);
  if (softmax == nullptr || node.output()->desc.rank() > 4 || node.output()->desc.size() == 0)
    return {};
  const std::optional<Scores> scores =
      match_scores(softmax->inputs[0], MaskedAttention::most_masks);
  // The kernel multiplies the queries by all factors at once, in f32.
  if (!scores || !is_moderate(scores->scale)) return {};
  for (const Value* part : {scores->query, scores->transposed_key, node.inputs[1]}) {
    if (part->desc.rank() < 2 || part->desc.size() == 0) return {};
  }
  const size_t rank = softmax->output()->desc.rank();
  if (normalize_axis(softmax->op->as<Softmax>()->axis, rank) != rank - 1) return {};
  // Weights that the product broadcasts share their draws, and in attention each has its own.
  const Sizes shape = aligned(node.output()->sizes, 4);
  if (dropout != nullptr &&
      !same(part_of(aligned(dropout->output()->sizes, 4), 0, 3), part_of(shape, 0, 3)))
    return {};

  graph.include_name(*softmax);
  if (dropout != nullptr) graph.include_name(*dropout);
  Arrays inputs = operands_by_heads(graph, *scores, node.inputs[1], shape);
  for (const Mask& mask : scores->masks) {
    if (adds_nothing(graph, mask.value)) continue;
    inputs.push_back(mask.hides ? logical_not(graph.array(mask.value)) : graph.array(mask.value));
  }
  const double hidden_score = scores->hidden_score.value_or(-INFINITY);
  const bool is_plain = inputs.size() <= 4 && hidden_score == -INFINITY;
  const double probability = dropout != nullptr ? dropout->op->as<Dropout>()->probability : 0;
  if (dropout != nullptr) {
    inputs.resize(is_plain ? 4 : 5);
    inputs.push_back(graph.array(dropout->inputs[1]));
  }
  const NDArray result =
      is_plain ? apply(Attention{{.scale = scores->scale}, probability}, inputs)
               : apply(MaskedAttention{scores->scale, hidden_score, probability}, inputs);
  return sized::reshape(result, node.output()->sizes);
}

}  // namespace tenon
