#include <algorithm>
#include <cmath>
#include <numbers>

#include "compile/match.hpp"
#include "compile/passes.hpp"
#include "ops/elementwise.hpp"
#include "ops/kinds.hpp"
#include "tenon/ops/activations.hpp"

namespace tenon {
namespace {

bool is_monomial(const Product& product, double coefficient, const Value* x, size_t power) {
  return is_about(product.coefficient, coefficient, x->desc.dtype) &&
         product.factors.size() == power &&
         std::ranges::all_of(product.factors, [&](const Value* factor) { return factor == x; });
}

/// The argument of `function` if `gate` is 1 + function(argument).
Value* argument_of(const Value* gate, const OpNames& function) {
  const Node* call = made_by(operand_beside(made_by(gate, kind::add), 1), function);
  return call != nullptr ? call->inputs[0] : nullptr;
}

/// 1 + erf(x / sqrt(2))
bool is_erf_gate(const Value* gate, const Value* x) {
  Value* const argument = argument_of(gate, kind::erf);
  return argument != nullptr && is_monomial(product_of(argument), 1 / std::numbers::sqrt2, x, 1);
}

/// 1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3))
bool is_tanh_gate(const Value* gate, const Value* x) {
  Value* const argument = argument_of(gate, kind::tanh);
  if (argument == nullptr) return false;
  const Product scaled = product_of(argument);
  if (scaled.factors.size() != 1 ||
      !is_about(scaled.coefficient, std::sqrt(2 / std::numbers::pi), x->desc.dtype)) {
    return false;
  }
  const Node* sum = made_by(scaled.factors[0], kind::add);
  if (sum == nullptr || (sum->inputs[0] != x && sum->inputs[1] != x)) return false;
  return is_monomial(product_of(sum->inputs[sum->inputs[0] == x ? 1 : 0]), 0.044715, x, 3);
}

bool is_hard_gate(const Value* gate, const Value* x) {
  const Node* call = made_by(gate, kind::hard_sigmoid);
  if (call == nullptr || call->inputs[0] != x) return false;
  const Activation activation = activation_of(*call->op).value_or(Activation{});
  return is_about(activation.alpha, 1.0 / 6) && is_about(activation.beta, 0.5);
}

}  // namespace

NDArray recognize_activation(Graph& graph, const Node& node) {
  const Product product = product_of(node);
  if (product.factors.size() != 2 || !is_floating(node.output()->desc.dtype)) return {};
  for (const size_t side : {0, 1}) {
    Value* const x = product.factors[side];
    const Value* gate = product.factors[1 - side];
    if (!same_shape(x, node.output())) continue;
    if (is_about(product.coefficient, 0.5)) {
      if (is_erf_gate(gate, x)) return gelu(graph.array(x));
      if (is_tanh_gate(gate, x)) return gelu_tanh(graph.array(x));
    } else if (product.coefficient == 1) {
      const Node* logistic = made_by(gate, kind::sigmoid);
      if (logistic != nullptr && logistic->inputs[0] == x) return silu(graph.array(x));
      if (is_hard_gate(gate, x)) return hard_swish(graph.array(x));
    }
  }
  return {};
}

}  // namespace tenon
