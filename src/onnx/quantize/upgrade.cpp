#include "onnx/quantize/upgrade.hpp"

#include <onnx/shape_inference/implementation.h>

#include "onnx/operator.hpp"
#include "onnx/quantize/old_node.hpp"

namespace tenon::onnx {
namespace {

using Functions = google::protobuf::RepeatedPtrField<proto::FunctionProto>;
using OpsetImports = google::protobuf::RepeatedPtrField<proto::OperatorSetIdProto>;
using ProtoBindings = std::map<std::string, const proto::AttributeProto*>;

std::string plain_domain(const std::string& domain) { return domain == "ai.onnx" ? "" : domain; }

/// Raises the version of ONNX's own domain to `target`, and gives what it was.
int64_t raise_imports(OpsetImports& imports, int64_t target) {
  int64_t old = 0;
  for (proto::OperatorSetIdProto& import : imports) {
    if (!plain_domain(import.domain()).empty()) continue;
    old = std::max(old, import.version());
    import.set_version(std::max(import.version(), target));
  }
  return old;
}

/// What ONNX can infer of the main graph's values. The rules need none of it, but are shorter with.
ValueTypes types_in(proto::ModelProto model) {
  proto::GraphProto& graph = *model.mutable_graph();
  // The importer does not hold a model to the types that it declares for its outputs.
  graph.clear_output();
  try {
    proto::shape_inference::InferShapes(model);
  } catch (const std::exception&) {
    graph.clear_value_info();
  }
  ValueTypes types;
  for (const auto* values : {&graph.input(), &graph.value_info()}) {
    for (const proto::ValueInfoProto& value : *values) {
      const proto::TypeProto::Tensor& type = value.type().tensor_type();
      ValueType& known = types[value.name()] = {type.elem_type()};
      if (type.has_shape()) known.rank = type.shape().dim_size();
    }
  }
  for (const proto::TensorProto& tensor : graph.initializer()) {
    types[tensor.name()] = {tensor.data_type(), tensor.dims_size()};
  }
  return types;
}

/// Replaces references to a function's attributes with their values, or drops them.
void resolve_references(ProtoNodes& nodes, const ProtoBindings& bindings) {
  for (proto::NodeProto& node : nodes) {
    erase_where(*node.mutable_attribute(), [&](const proto::AttributeProto& attribute) {
      return !attribute.ref_attr_name().empty() && !bindings.contains(attribute.ref_attr_name());
    });
    for (proto::AttributeProto& attribute : *node.mutable_attribute()) {
      if (!attribute.ref_attr_name().empty()) {
        const std::string name = attribute.name();
        attribute = *bindings.at(attribute.ref_attr_name());
        attribute.set_name(name);
      } else if (attribute.has_g()) {
        resolve_references(*attribute.mutable_g()->mutable_node(), bindings);
      }
    }
  }
}

/// Rewrites nodes for one opset. An attribute may become an input, so a function gets a copy for
/// each set of attributes that it is called with.
class Upgrader {
 public:
  Upgrader(const Functions& functions, int64_t target, Draft& draft)
      : context_{draft, target}, target_(target) {
    for (const proto::FunctionProto& function : functions) {
      originals_[{plain_domain(function.domain()), function.name(), function.overload()}] =
          &function;
    }
  }

  /// `types` are null outside the main graph.
  ProtoNodes upgraded(const ProtoNodes& nodes, int64_t opset, const ValueTypes* types) {
    ProtoNodes result;
    for (proto::NodeProto node : nodes) {
      if (const proto::FunctionProto* const function = callee(node)) {
        specialise(*function, node, opset);
      }
      for (proto::AttributeProto& attribute : *node.mutable_attribute()) {
        if (!attribute.has_g()) continue;
        ProtoNodes& inner = *attribute.mutable_g()->mutable_node();
        inner = upgraded(inner, opset, nullptr);
      }
      if (plain_domain(node.domain()).empty()) {
        OldNode old(node, opset, types, result, context_);
        apply_upgrade_rules(old, target_);
      }
      *result.Add() = std::move(node);
    }
    return result;
  }

  /// The opset that the new nodes need, which may be above the target.
  int64_t opset_needed() const { return context_.opset_needed; }
  Functions& functions() { return functions_; }

 private:
  const proto::FunctionProto* callee(const proto::NodeProto& node) const {
    const std::string domain = plain_domain(node.domain());
    if (domain.empty() && find_operator(node.op_type()) != nullptr) return nullptr;
    const auto found = originals_.find({domain, node.op_type(), node.overload()});
    return found == originals_.end() ? nullptr : found->second;
  }

  void specialise(const proto::FunctionProto& original, proto::NodeProto& call, int64_t opset) {
    std::string arguments = std::to_string(original.opset_import().empty() ? opset : 0);
    for (const auto& attribute : call.attribute()) arguments += attribute.SerializeAsString();
    std::map<std::string, std::string>& copies = copies_[&original];
    std::string& name = copies[arguments];
    if (name.empty()) {
      name = copies.size() == 1 ? original.name() : context_.draft.fresh_name(original.name());
      ProtoBindings bindings;
      for (const auto& given : call.attribute()) bindings[given.name()] = &given;
      for (const auto& usual : original.attribute_proto()) bindings.emplace(usual.name(), &usual);

      proto::FunctionProto copy = original;
      copy.set_name(name);
      copy.clear_attribute();
      copy.clear_attribute_proto();
      resolve_references(*copy.mutable_node(), bindings);
      if (!copy.opset_import().empty())
        opset = raise_imports(*copy.mutable_opset_import(), target_);
      *copy.mutable_node() = upgraded(copy.node(), opset, nullptr);
      *functions_.Add() = std::move(copy);
    }
    call.set_op_type(name);
    call.clear_attribute();
  }

  UpgradeContext context_;
  int64_t target_;
  std::map<std::array<std::string, 3>, const proto::FunctionProto*> originals_;
  /// The name of each copy of a function, by the arguments of its calls.
  std::map<const proto::FunctionProto*, std::map<std::string, std::string>> copies_;
  Functions functions_;
};

}  // namespace

void upgrade(proto::ModelProto& model, int64_t least, Draft& draft) {
  const ValueTypes types = types_in(model);
  for (int64_t target = least;;) {
    Upgrader upgrader(model.functions(), target, draft);
    ProtoNodes nodes = upgrader.upgraded(model.graph().node(), draft.opset(), &types);
    if (upgrader.opset_needed() > target) {
      target = upgrader.opset_needed();
      continue;
    }
    *model.mutable_graph()->mutable_node() = std::move(nodes);
    *model.mutable_functions() = std::move(upgrader.functions());
    raise_imports(*model.mutable_opset_import(), target);
    return;
  }
}

}  // namespace tenon::onnx
