#pragma once

#include "compile/graph.hpp"

// Questions that the passes ask of a graph. A null value matches nothing.

namespace tenon {

/// The node that made `value`, if its operator is of this type.
const Node* made_by(const Value* value, const OpNames& op);

/// The same, provided that the value has no second use and may so be fused away.
const Node* solely_made_by(const Value* value, const OpNames& op);

/// The number in a floating constant of one element.
std::optional<double> scalar_of(const Value* value);

/// Whether two numbers agree to the precision with which models of `dtype` write their constants.
bool is_about(std::optional<double> value, double expected, DType dtype = DType::f32);

/// The other operand of a binary node, if one of them is about `number`.
Value* operand_beside(const Node* node, double number);

/// A value as a number times other values.
struct Product {
  double coefficient = 1;
  std::vector<Value*> factors;
};

/// Looks through multiplications, divisions by numbers and small powers that have no other use.
Product product_of(const Node& node);
Product product_of(Value* value);

/// Whether the node is a convolution or a linear layer that has no residual or activation yet.
bool is_bare_layer(const Node* node);

}  // namespace tenon
