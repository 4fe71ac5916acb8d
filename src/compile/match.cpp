#include "compile/match.hpp"

#include <algorithm>
#include <cmath>

#include "core/elements.hpp"
#include "ops/conv.hpp"
#include "ops/kinds.hpp"
#include "ops/linear.hpp"
#include "ops/views.hpp"

namespace tenon {
namespace {

/// Deeper products are none of the known formulas.
constexpr int deepest_product = 4;

bool expand(const Node& node, Product& product, int depth);

void expand(Value* value, Product& product, int depth) {
  if (const std::optional<double> number = scalar_of(value)) {
    product.coefficient *= *number;
  } else if (value->uses > 1 || value->producer == nullptr || depth > deepest_product ||
             !expand(*value->producer, product, depth + 1)) {
    product.factors.push_back(value);
  }
}

bool expand(const Node& node, Product& product, int depth) {
  if (node.op->is(kind::multiply)) {
    for (Value* operand : node.inputs) expand(operand, product, depth);
    return true;
  }
  if (!node.op->is(kind::divide) && !node.op->is(kind::pow)) return false;
  const std::optional<double> number = scalar_of(node.inputs[1]);
  if (node.op->is(kind::divide) && number) {
    product.coefficient /= *number;
    expand(node.inputs[0], product, depth);
    return true;
  }
  if (node.op->is(kind::pow) && (number == 2 || number == 3)) {
    product.factors.insert(product.factors.end(), number == 2 ? 2 : 3, node.inputs[0]);
    return true;
  }
  return false;
}

}  // namespace

const Node* made_by(const Value* value, const OpNames& op) {
  const Node* node = value != nullptr ? value->producer : nullptr;
  return node != nullptr && node->op->is(op) ? node : nullptr;
}

const Node* solely_made_by(const Value* value, const OpNames& op) {
  return value != nullptr && value->uses == 1 ? made_by(value, op) : nullptr;
}

Value* before_broadcast(Value* value) {
  while (const Node* node = made_by(value, Broadcast::names)) value = node->inputs[0];
  return value;
}

std::optional<double> scalar_of(const Value* value) {
  if (value == nullptr || !value->constant || value->desc.size() != 1 ||
      !is_floating(value->desc.dtype)) {
    return std::nullopt;
  }
  return value->constant->evaluate().item<double>();
}

bool is_about(std::optional<double> value, double expected, DType dtype) {
  const double precision = std::max(1e-6, epsilon_of(dtype) / 2);
  return value && std::fabs(*value - expected) <= precision * std::fabs(expected);
}

Value* operand_beside(const Node* node, double number) {
  if (node == nullptr) return nullptr;
  if (is_about(scalar_of(node->inputs[1]), number)) return node->inputs[0];
  return is_about(scalar_of(node->inputs[0]), number) ? node->inputs[1] : nullptr;
}

Sizes aligned(const Sizes& sizes, size_t rank) {
  return joined(Sizes(rank - std::min(rank, sizes.size()), 1), sizes);
}

bool spreads_to(const Sizes& shape, const Sizes& target) {
  return std::ranges::equal(aligned(shape, target.size()), target,
                            [](const Size& a, const Size& b) { return same(a, 1) || same(a, b); });
}

Product product_of(const Node& node) {
  Product product;
  if (!expand(node, product, 0)) product.factors = {node.output()};
  return product;
}

Product product_of(Value* value) {
  Product product;
  expand(value, product, 0);
  return product;
}

bool is_bare_layer(const Node* node) {
  if (node == nullptr) return false;
  if (const auto* conv = node->op->as<Conv>())
    return !conv->activation && node->inputs[3] == nullptr;
  const auto* linear = node->op->as<Linear>();
  return linear != nullptr && !linear->activation && node->inputs[3] == nullptr;
}

}  // namespace tenon
