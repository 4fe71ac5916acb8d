#include "onnx/quantize/old_node.hpp"

#include <algorithm>

#include "onnx/element_types.hpp"
#include "onnx/messages.hpp"
#include "tenon/creation.hpp"

namespace tenon::onnx {
namespace {

void define(proto::NodeProto& node, const std::string& type, const OldNode::Values& inputs,
            const OldNode::Integers& attributes) {
  node.set_op_type(type);
  node.mutable_input()->Assign(inputs.begin(), inputs.end());
  node.clear_attribute();
  for (const auto& [name, value] : attributes) add_attribute(node, name, value);
}

}  // namespace

std::string OldNode::input(int index) const {
  if (index < message.input_size() && !message.input(index).empty()) return message.input(index);
  fail({"node ", quote(message.name()), " (", printable(message.op_type()), "): its input ", index,
        " is missing"});
}

void OldNode::set_input(int index, const std::string& value) {
  while (message.input_size() <= index) message.add_input("");
  message.set_input(index, value);
}

ValueType OldNode::type_of(const std::string& value) const {
  return types_ != nullptr && types_->contains(value) ? types_->at(value) : ValueType();
}

NDArray OldNode::weight(const std::string& value) const {
  return types_ != nullptr ? context_.draft.constant(value) : NDArray();
}

std::optional<proto::AttributeProto> OldNode::take(std::string_view name) {
  std::optional<proto::AttributeProto> taken;
  erase_where(*message.mutable_attribute(), [&](const proto::AttributeProto& attribute) {
    if (attribute.name() == name && !taken) taken = attribute;
    return attribute.name() == name;
  });
  return taken;
}

int64_t OldNode::take_integer(std::string_view name, int64_t fallback) {
  const std::optional<proto::AttributeProto> taken = take(name);
  return taken ? taken->i() : fallback;
}

std::string OldNode::add(proto::NodeProto node) {
  const std::string& owner = message.name().empty() ? message.op_type() : message.name();
  std::string name = context_.draft.fresh_name(owner + "_" + node.op_type());
  node.set_name(name);
  node.clear_output();
  node.add_output(name);
  *front_.Add() = std::move(node);
  return name;
}

std::string OldNode::add(const std::string& type, const Values& inputs,
                         const Integers& attributes) {
  proto::NodeProto node;
  define(node, type, inputs, attributes);
  return add(std::move(node));
}

std::string OldNode::add_constant(const NDArray& array) {
  proto::NodeProto node;
  node.set_op_type("Constant");
  add_attribute(node, "value", array);
  return add(std::move(node));
}

std::string OldNode::add_scalar(float number, const std::string& like) {
  const NDArray scalar = from_vector<float>({number}, {});
  if (const std::optional<DType> dtype = find_dtype(type_of(like).element_type)) {
    return add_constant(scalar.astype(*dtype));
  }
  needs_opset(15);
  return add("CastLike", {add_constant(scalar), like});
}

std::string OldNode::add_copy() { return add(message); }

void OldNode::split_off_first_output(const std::string& type, const Values& inputs) {
  if (!message.output(0).empty()) {
    add(type, inputs);
    front_.rbegin()->set_output(0, message.output(0));
  }
  message.mutable_output()->DeleteSubrange(0, 1);
}

void OldNode::become(const std::string& type, const Values& inputs, const Integers& attributes) {
  define(message, type, inputs, attributes);
}

void OldNode::needs_opset(int64_t least) {
  context_.opset_needed = std::max(context_.opset_needed, least);
}

}  // namespace tenon::onnx
