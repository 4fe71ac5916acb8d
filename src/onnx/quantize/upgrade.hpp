#pragma once

#include "onnx/protos.hpp"
#include "onnx/quantize/draft.hpp"

namespace tenon::onnx {

/// Raises the model that `draft` has written to opset `least`, at most 13, with its subgraphs and
/// functions. Every node keeps its meaning, which ONNX's version converter does not promise. The
/// opset becomes 14 or 15 if that takes one of their operators.
void upgrade(proto::ModelProto& model, int64_t least, Draft& draft);

}  // namespace tenon::onnx
