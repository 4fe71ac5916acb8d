#pragma once

#include <string>
#include <vector>

#include "tenon/dtype.hpp"

// The function bodies that ONNX defines for its operators. The first call builds ONNX's registry
// of schemas, which takes a while, so only a model that needs a body comes here.

namespace tenon::onnx {

/// A node, as far as its function body may depend on it.
struct NodeOutline {
  std::string type;
  int64_t opset = 0;
  std::vector<std::pair<std::string, std::string>> attributes;  ///< Names and AttributeProtos.
  std::vector<bool> inputs;                                     ///< Whether each is given.
  std::vector<bool> outputs;
};

bool has_body(const NodeOutline& node);

/// For each output of a node that has a body, the input whose type it has: a given one of the same
/// type parameter, else the first. If an attribute names the type, a position beyond the inputs.
std::vector<size_t> inputs_typed_as_outputs(const NodeOutline& node);

/// The FunctionProto of a node that has a body, given a dtype for each input; empty if ONNX has
/// none for these.
std::string function_body(const NodeOutline& node, const std::vector<DType>& dtypes);

}  // namespace tenon::onnx
