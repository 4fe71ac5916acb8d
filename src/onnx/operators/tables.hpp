#pragma once

#include "onnx/operator.hpp"
#include "onnx/operators/choices.hpp"

namespace tenon::onnx {

// One for each file of this folder. tables.cpp joins them.
std::span<const Operator> activation_operators();
std::span<const Operator> arithmetic_operators();
std::span<const Operator> attention_operators();
std::span<const Operator> block_weight_operators();
std::span<const Operator> control_operators();
std::span<const Operator> fused_attention_operators();
std::span<const Operator> fused_layer_operators();
std::span<const Operator> generator_operators();
std::span<const Operator> image_operators();
std::span<const Operator> indexing_operators();
std::span<const Operator> layer_operators();
std::span<const Operator> loss_operators();
std::span<const Operator> matrix_operators();
std::span<const Operator> movement_operators();
std::span<const Operator> norm_operators();
std::span<const Operator> pooling_operators();
std::span<const Operator> quantization_operators();
std::span<const Operator> random_operators();
std::span<const Operator> recurrent_operators();
std::span<const Operator> reduction_operators();
std::span<const Operator> resize_operators();
std::span<const Operator> sequence_operators();
std::span<const Operator> shape_operators();
std::span<const Operator> signal_operators();
std::span<const Operator> unique_operators();
std::span<const Operator> vision_operators();

/// The importer of an operator that applies `function` to its only input.
template <NDArray (*function)(const NDArray&, const Output&)>
NDArray unary(const Call& call) {
  return function(call[0], {});
}

/// The importer of an operator that takes several steps to a result of its first input's dtype.
/// It takes them in f32 for f16 and bf16, so that the node rounds once and nothing overflows early.
template <NDArray (*import)(const Call&)>
NDArray rounded_once(const Call& call) {
  return import(call.with_each(widened)).astype(call[0].dtype());
}

/// The same for an operator with several results, of which only the floating ones are rounded.
template <Arrays (*import)(const Call&), size_t typed_input = 0>
Arrays each_rounded_once(const Call& call) {
  Arrays results = import(call.with_each(widened));
  for (NDArray& result : results) {
    if (result.defined() && is_floating(result.dtype()))
      result = result.astype(call[typed_input].dtype());
  }
  return results;
}

}  // namespace tenon::onnx
