#pragma once

#include <set>
#include <unordered_map>

#include "onnx/weights.hpp"

namespace tenon::onnx {

/// A node of the main graph that may be edited.
struct DraftNode {
  /// Whether it is this one of ONNX's own operators.
  bool is(std::string_view standard_type) const {
    return type == standard_type && (original == nullptr || original->domain.empty());
  }
  /// These two read the original's attributes.
  const AttributeValue* value(std::string_view key) const {
    return original != nullptr ? original->value(key) : nullptr;
  }
  double number(std::string_view key, double fallback) const {
    return original != nullptr ? original->number(key, fallback) : fallback;
  }
  /// Empty for one that is left out.
  std::string input(size_t index) const { return index < inputs.size() ? inputs[index] : ""; }

  std::string name;
  std::string type;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::map<std::string, int64_t> new_attributes = {};
  /// Gives the domain and the other attributes.
  const Node* original = nullptr;
};

using DraftNodes = std::vector<DraftNode>;

/// A model whose main graph is being rewritten.
class Draft {
 public:
  explicit Draft(const std::string& path);
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() = default;

  int64_t opset() const;
  /// Upgrades the model if its opset is lower. It must come before any edit.
  void raise_opset(int64_t least);

  /// Each after those that it depends on, and all with names.
  const DraftNodes& nodes() const { return nodes_; }
  /// Replaces them, and drops those that lead to no output.
  void set_nodes(DraftNodes nodes);

  /// The positions of the nodes that have the value as an input.
  const std::vector<size_t>& readers(const std::string& value) const;
  /// Whether the value is an output, or a subgraph uses it.
  bool is_exported(const std::string& value) const { return exported_.contains(value); }
  /// The node whose input is the only use of the value, or null.
  const DraftNode* sole_reader(const std::string& value) const;

  /// The elements of a weight, also through Identity and Transpose; undefined for other values.
  NDArray constant(const std::string& value);
  /// Adds a weight, and gives its name.
  std::string add_constant(const std::string& wish, const NDArray& array);
  /// A name like `wish` that no value, node or function has yet.
  std::string fresh_name(const std::string& wish);

  /// The bytes of the model with these nodes, and with the weights that they use inside it.
  std::string serialize(const DraftNodes& nodes);

 private:
  void parse();
  void take_names(const Graph& graph);

  Weights weights_;
  /// A copy, since the file may change during a long calibration.
  std::string bytes_;
  ModelFile model_;

  DraftNodes nodes_;
  std::unordered_map<std::string, const Tensor*> initializers_;
  std::unordered_map<std::string, NDArray> added_;
  std::unordered_map<std::string, size_t> producers_;
  std::unordered_map<std::string, std::vector<size_t>> readers_;
  std::set<std::string> exported_;
  std::set<std::string> names_;
};

}  // namespace tenon::onnx
