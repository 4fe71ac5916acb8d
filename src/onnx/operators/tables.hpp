#pragma once

#include "onnx/operator.hpp"

namespace tenon::onnx {

// One for each file of this folder. tables.cpp joins them.
std::span<const Operator> activation_operators();
std::span<const Operator> arithmetic_operators();
std::span<const Operator> attention_operators();
std::span<const Operator> control_operators();
std::span<const Operator> indexing_operators();
std::span<const Operator> layer_operators();
std::span<const Operator> movement_operators();
std::span<const Operator> norm_operators();
std::span<const Operator> pooling_operators();
std::span<const Operator> quantization_operators();
std::span<const Operator> recurrent_operators();
std::span<const Operator> reduction_operators();
std::span<const Operator> shape_operators();
std::span<const Operator> vision_operators();

/// The importer of an operator that applies `function` to its only input.
template <NDArray (*function)(const NDArray&, const Output&)>
NDArray unary(const Call& call) {
  return function(call[0], {});
}

}  // namespace tenon::onnx
