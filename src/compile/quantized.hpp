#pragma once

#include "compile/graph.hpp"
#include "ops/quantized_layers.hpp"

// Questions that the int8 passes ask of a graph.

namespace tenon {

/// The bytes that a value was dequantised from.
struct Dequantized {
  NDArray values;
  NDArray scale;
  NDArray zero_point;
  /// Along which the scale varies, if it does.
  std::optional<size_t> axis;
};

/// Looks at the value's node, or at the recipe of a constant. Blocks and i32 do not match.
std::optional<Dequantized> dequantized(Graph& graph, Value* value);

/// The same, provided that it has one scale.
std::optional<Dequantized> dequantized_whole(Graph& graph, Value* value);

/// Whether the node quantises to bytes, or dequantises them, with one scale.
bool quantizes_whole(const Node* node);
bool dequantizes_whole(const Node* node);

/// The value of a scalar zero point, which may be left out, if it is known by now.
std::optional<int64_t> known_zero_point(const Value* zero_point);
/// The same for the zero point of such a node.
std::optional<int64_t> zero_point_of(const Node& node);

/// Whether a layer on x [..., K] spends more time reading f32 weights than multiplying by them.
bool has_few_rows(const Sizes& x);

/// A quantised layer, taken apart so that a pass can change it and make it again.
struct QuantizedLayer {
  /// Empty for any other node.
  static std::optional<QuantizedLayer> of(Graph& graph, const Node* node);

  bool has(size_t input) const { return inputs[input].defined(); }
  /// The axis of y along which its channels lie.
  size_t channel_axis() const;
  /// The new call, which bears the name of the old one too.
  NDArray make(Graph& graph) const;

  const Node* node;
  Arrays inputs;
  Activation activation;
};

}  // namespace tenon
