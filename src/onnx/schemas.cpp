#include "onnx/schemas.hpp"

#include <onnx/defs/schema.h>

#include <algorithm>

#include "onnx/element_types.hpp"
#include "onnx/messages.hpp"

namespace tenon::onnx {
namespace {

using ::ONNX_NAMESPACE::FunctionProto;
using ::ONNX_NAMESPACE::OpSchema;

const OpSchema* schema_of(const NodeOutline& node) {
  return ::ONNX_NAMESPACE::OpSchemaRegistry::Schema(node.type, static_cast<int>(node.opset));
}

// A body states its own opset, so where none is as old as the model the oldest serves.
int version_for(const std::vector<int>& versions, int64_t opset) {
  const auto later = std::ranges::upper_bound(versions, opset);
  return later == versions.begin() ? *later : *(later - 1);
}

bool build_typed(const OpSchema& schema, const NodeOutline& node, const std::vector<DType>& dtypes,
                 FunctionProto& body) {
  ::ONNX_NAMESPACE::NodeProto proto;
  proto.set_op_type(node.type);
  for (const auto& [name, message] : node.attributes) {
    ::ONNX_NAMESPACE::AttributeProto& attribute = *proto.add_attribute();
    if (!attribute.ParseFromString(message)) return false;
    attribute.set_name(name);
  }
  std::vector<::ONNX_NAMESPACE::TypeProto> types(node.inputs.size());
  for (size_t input = 0; input < types.size(); ++input) {
    proto.add_input(node.inputs[input] ? text({"input", input}) : "");
    if (!node.inputs[input]) continue;
    types[input].mutable_tensor_type()->set_elem_type(element_type(dtypes[input]));
  }
  for (size_t output = 0; output < node.outputs.size(); ++output) {
    proto.add_output(node.outputs[output] ? text({"output", output}) : "");
  }
  try {
    // ONNX's builders count on a node that has what its schema requires.
    schema.Verify(proto);
  } catch (const std::runtime_error& error) {
    fail({"it does not match the operator's definition: ", printable(error.what())});
  }
  try {
    return schema.BuildContextDependentFunction(
        ::ONNX_NAMESPACE::FunctionBodyBuildContextImpl(proto, types), body,
        version_for(schema.context_dependent_function_opset_versions(), node.opset));
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception&) {
    return false;
  }
}

}  // namespace

bool has_body(const NodeOutline& node) {
  const OpSchema* const schema = schema_of(node);
  if (schema == nullptr) return false;
  // The linked ONNX may be older than the model. Its body would ignore a newer attribute.
  for (const auto& [name, message] : node.attributes) {
    if (!schema->attributes().contains(name)) return false;
  }
  return schema->HasContextDependentFunction() || schema->HasFunction();
}

std::vector<size_t> inputs_typed_as_outputs(const NodeOutline& node) {
  const OpSchema& schema = *schema_of(node);
  const bool names_type = std::ranges::any_of(
      node.attributes, [](const auto& attribute) { return attribute.first.ends_with("dtype"); });
  std::vector<size_t> positions(node.outputs.size(), names_type ? node.inputs.size() : 0);
  for (size_t output = 0; output < std::min(positions.size(), schema.outputs().size()); ++output) {
    for (size_t input = std::min(node.inputs.size(), schema.inputs().size()); input-- > 0;) {
      if (node.inputs[input] &&
          schema.inputs()[input].GetTypeStr() == schema.outputs()[output].GetTypeStr()) {
        positions[output] = input;
      }
    }
  }
  return positions;
}

std::string function_body(const NodeOutline& node, const std::vector<DType>& dtypes) {
  const OpSchema& schema = *schema_of(node);
  FunctionProto body;
  if (!schema.HasContextDependentFunction()) {
    body = *schema.GetFunction(version_for(schema.function_opset_versions(), node.opset));
  } else if (!build_typed(schema, node, dtypes, body)) {
    return {};
  }
  for (const auto& [name, attribute] : schema.attributes()) {
    if (attribute.default_value.has_type()) *body.add_attribute_proto() = attribute.default_value;
  }
  return body.SerializeAsString();
}

}  // namespace tenon::onnx
