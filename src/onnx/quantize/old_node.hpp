#pragma once

#include <optional>

#include "onnx/protos.hpp"
#include "onnx/quantize/draft.hpp"

// What a rule of upgrade_rules.cpp sees.

namespace tenon::onnx {

using ProtoNodes = google::protobuf::RepeatedPtrField<proto::NodeProto>;

/// What is known of a value before the model runs.
struct ValueType {
  int64_t element_type = 0;  ///< 0 if it is unknown.
  std::optional<int64_t> rank = {};
};

using ValueTypes = std::unordered_map<std::string, ValueType>;

/// What the nodes of one model share.
struct UpgradeContext {
  Draft& draft;
  int64_t opset_needed;
};

/// A node that is being rewritten for a later opset. New nodes go in front of it, so that the one
/// which gives its outputs keeps its name.
class OldNode {
 public:
  using Values = std::vector<std::string>;
  using Integers = std::map<std::string, int64_t>;

  /// `types` are null outside the main graph.
  OldNode(proto::NodeProto& node, int64_t old_opset, const ValueTypes* types, ProtoNodes& front,
          UpgradeContext& context)
      : message(node), opset(old_opset), types_(types), front_(front), context_(context) {}

  proto::NodeProto& message;
  const int64_t opset;

  /// Throws if it is left out.
  std::string input(int index) const;
  void set_input(int index, const std::string& value);
  ValueType type_of(const std::string& value) const;
  /// Undefined unless the value is known to be a weight.
  NDArray weight(const std::string& value) const;
  /// Removes an attribute, and gives it.
  std::optional<proto::AttributeProto> take(std::string_view name);
  int64_t take_integer(std::string_view name, int64_t fallback);

  /// These add nodes in front, and give the result.
  std::string add(const std::string& type, const Values& inputs, const Integers& attributes = {});
  std::string add_constant(const NDArray& array);
  /// A scalar with the element type of the value `like`.
  std::string add_scalar(float number, const std::string& like);
  /// A copy of the node as it is now.
  std::string add_copy();
  /// Leaves the node's first output to a new one.
  void split_off_first_output(const std::string& type, const Values& inputs);

  /// Makes it a node of another type, with the same name and outputs.
  void become(const std::string& type, const Values& inputs, const Integers& attributes = {});
  /// Says that a new node does not exist before this opset.
  void needs_opset(int64_t least);

 private:
  std::string add(proto::NodeProto node);

  const ValueTypes* types_;
  ProtoNodes& front_;
  UpgradeContext& context_;
};

/// Applies the rule of each change to the node's operator after its own opset, up to `target`.
void apply_upgrade_rules(OldNode& node, int64_t target);

}  // namespace tenon::onnx
