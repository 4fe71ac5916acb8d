#pragma once

#include <string>

#include "support/support.hpp"
#include "tenon/onnx.hpp"

namespace tenon::testing {

/// The file of a model in ONNX's text syntax, from its graph on. It may use the domain `local`.
std::string model_file(const std::string& text, int opset = 21);

/// The file of a ModelProto in protobuf's text format, which can spell what the other cannot.
std::string proto_file(const std::string& text);

/// A model y = x + w, where x has the given ONNX element type and `w` is a field of the GraphProto.
std::string file_with_weight(const std::string& w, int type = 1, const std::string& op = "Add");

Model load_bytes(const std::string& bytes, const ModelOptions& options = {});

/// The outputs for inputs in the graph's order. Expects the same of the uncompiled model.
Arrays outputs_of(const std::string& bytes, const Arrays& inputs);

}  // namespace tenon::testing
