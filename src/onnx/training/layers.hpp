#pragma once

#include "onnx/syntax.hpp"
#include "tenon/lora.hpp"

namespace tenon::onnx {

/// A node that multiplies its first input by a matrix that follows from one initializer.
struct LinearNode {
  LinearLayer layer;
  const Node* node;
  const Tensor* weight;
  DType dtype;          ///< Of its input and its result.
  bool is_input_major;  ///< The initializer is [in, out].
  /// The initializer holds the floats themselves, and serves nothing but this layer.
  bool can_merge;
};

/// Those of the main graph. Nodes that use one module again have one name.
std::vector<LinearNode> find_linear_nodes(const Graph& graph);

}  // namespace tenon::onnx
