#include <algorithm>
#include <cmath>

#include "compile/match.hpp"
#include "compile/passes.hpp"
#include "compile/passes/ranges.hpp"
#include "core/shapes.hpp"
#include "ops/kinds.hpp"
#include "ops/matmul.hpp"
#include "ops/softmax.hpp"
#include "tenon/ops/attention.hpp"
#include "tenon/ops/unary.hpp"
#include "tenon/ops/views.hpp"

namespace tenon {
namespace {

/// The parts of scale * q k^T with its mask.
struct Scores {
  Value* query = nullptr;
  Value* transposed_key = nullptr;
  double scale = 1;
  Value* mask = nullptr;
  bool mask_hides = false;
};

/// Takes numeric factors off a value, and multiplies them into `scale`.
Value* unscaled(Value* value, double& scale) {
  const Product product = product_of(value);
  if (product.factors.size() != 1 || product.factors[0]->shape() != value->shape()) return value;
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

std::optional<Scores> match_scores(Value* value) {
  const Node* sum = solely_made_by(value, kind::add);
  const Node* choice = solely_made_by(value, kind::where);
  if (sum == nullptr && choice == nullptr) return match_product(value);
  for (const size_t side : {0, 1}) {
    Value* const unmasked = sum != nullptr ? sum->inputs[side] : choice->inputs[1 + side];
    if (choice != nullptr && scalar_of(choice->inputs[2 - side]) != -INFINITY) continue;
    std::optional<Scores> scores = match_product(unmasked);
    if (!scores || unmasked->shape() != value->shape()) continue;
    scores->mask = sum != nullptr ? sum->inputs[1 - side] : choice->inputs[0];
    scores->mask_hides = choice != nullptr && side == 1;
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
                       scalar_of(guard->inputs[1]) == 0 && guarded->shape() == weights->shape();
  return matches ? made_by(guarded, Softmax::names) : nullptr;
}

bool adds_nothing(Graph& graph, Value* mask) {
  if (!mask->constant || mask->desc.dtype != DType::f32) return false;
  const std::vector<float> values = graph.array(mask).to_vector<float>();
  return std::ranges::all_of(values, [](float value) { return value == 0; });
}

}  // namespace

NDArray recognize_attention(Graph& graph, const Node& node) {
  if (!node.op->is(Matmul::names)) return {};
  const Node* softmax = match_softmax(node.inputs[0]);
  const size_t rank = node.output()->desc.rank();
  if (softmax == nullptr || rank < 2 || rank > 4 || node.output()->desc.size() == 0) return {};
  const std::optional<Scores> scores = match_scores(softmax->inputs[0]);
  // The kernel multiplies the queries by all factors at once, in f32.
  if (!scores || !is_moderate(scores->scale)) return {};

  const Shape batch = node.output()->shape().slice(0, rank - 2);
  for (const Value* part : {scores->query, scores->transposed_key, node.inputs[1]}) {
    if (part->desc.rank() != rank || part->shape().slice(0, rank - 2) != batch ||
        part->desc.size() == 0) {
      return {};
    }
  }
  if (normalize_axis(softmax->op->as<Softmax>()->axis, rank) != rank - 1) return {};

  NDArray mask;
  if (scores->mask != nullptr && !adds_nothing(graph, scores->mask))
    mask = graph.array(scores->mask);
  if (scores->mask_hides) mask = logical_not(mask);
  const auto with_four_axes = [&](Value* part) {
    return reshape(graph.array(part), Shape::filled(4 - rank, 1).joined(part->shape()));
  };
  graph.include_name(*softmax);
  const NDArray result = attention(with_four_axes(scores->query),
                                   swap_axes(with_four_axes(scores->transposed_key), 2, 3),
                                   with_four_axes(node.inputs[1]), mask, {.scale = scores->scale});
  return reshape(result, node.output()->shape());
}

}  // namespace tenon
