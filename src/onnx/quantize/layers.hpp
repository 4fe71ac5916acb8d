#pragma once

#include "onnx/quantize/draft.hpp"

namespace tenon::onnx {

/// A Conv, Gemm or MatMul with a fixed f32 weight.
struct Layer {
  enum class Scheme : uint8_t { calibrated, dynamic, weight_only };

  size_t node;
  std::string input;
  NDArray weight;
  /// The weight's axis of output channels, and the input's axis of channels.
  int64_t weight_axis;
  int64_t input_axis;
  /// [channels]; undefined if it has none. That of a MatMul is in the Add after it.
  NDArray bias = {};
  const DraftNode* bias_adder = nullptr;
  Scheme scheme = Scheme::calibrated;
};

/// In the order of their nodes. They hold until the draft's nodes are set again.
std::vector<Layer> find_layers(Draft& draft);

/// Whether some MatMul takes the result of a Softmax, or some node is an Attention.
bool has_attention(const Draft& draft);

/// Moves each batch norm into the Conv or Gemm before it, which then bears both names. Nodes in
/// `kept` stay as they are.
void fold_batch_norms(Draft& draft, const std::set<std::string>& kept);

/// [channels] as a shape that broadcasts along the weight's output channels.
NDArray along_channels(const NDArray& values, const Layer& layer);

}  // namespace tenon::onnx
