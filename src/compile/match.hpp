#pragma once

#include "compile/graph.hpp"

// Questions that the passes ask of a graph. A null value matches nothing.

namespace tenon {

/// The node that made `value`, if its operator is of this type.
const Node* made_by(const Value* value, const OpNames& op);

/// The same, provided that the value has no second use and may so be fused away.
const Node* solely_made_by(const Value* value, const OpNames& op);

/// The value that was broadcast to give this one, or else this one.
Value* before_broadcast(Value* value);

/// The number in a floating constant of one element.
std::optional<double> scalar_of(const Value* value);

/// Whether two numbers agree to the precision with which models of `dtype` write their constants.
bool is_about(std::optional<double> value, double expected, DType dtype = DType::f32);

/// The other operand of a binary node, if one of them is about `number`.
Value* operand_beside(const Node* node, double number);

/// Whether two values have one shape at all sizes for which the graph holds.
inline bool same_shape(const Value* a, const Value* b) { return same(a->sizes, b->sizes); }

/// With leading ones, up to at least `rank` axes.
Sizes aligned(const Sizes& sizes, size_t rank);
/// Whether `shape` is known to broadcast to `target`.
bool spreads_to(const Sizes& shape, const Sizes& target);

/// `op`, which is made from the attributes of `model`, with the open sizes among those.
template <class T>
OpOf<T> made_like(const Op& model, const T& op) {
  OpOf<T> made(op);
  for (const sized::SizeAttribute& open : model.open_attributes())
    made.set_sizes(open.name, open.sizes);
  return made;
}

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
