#include "onnx/quantize/draft.hpp"

#include <algorithm>

#include "onnx/messages.hpp"
#include "tenon/creation.hpp"
#include "tenon/ops/views.hpp"

namespace tenon::onnx {

Draft::Draft(const std::string& path) : weights_(path, std::nullopt) {
  const MappedFile file(path);
  bytes_.resize(file.bytes().size());
  file.read(0, bytes_.size(), bytes_.data());
  parse();
}

int64_t Draft::opset() const { return model_.opsets.contains("") ? model_.opsets.at("") : 0; }

void Draft::parse() {
  model_ = parse_model(bytes_);
  const Graph& graph = model_.graph;
  initializers_.clear();
  exported_.clear();
  names_.clear();
  take_names(graph);
  for (const Function& function : model_.functions) {
    names_.emplace(function.name);
    take_names(function.body);
  }
  for (const Tensor& tensor : graph.initializers) initializers_[std::string(tensor.name)] = &tensor;
  for (const Declaration& output : graph.outputs) exported_.emplace(output.name);

  DraftNodes nodes;
  for (const Node& node : graph.nodes) {
    // The importer gives a node without a name the same one.
    std::string name =
        node.name.empty() ? fresh_name(text({node.type, "_", nodes.size()})) : text({node.name});
    nodes.push_back({std::move(name),
                     std::string(node.type),
                     {node.inputs.begin(), node.inputs.end()},
                     {node.outputs.begin(), node.outputs.end()},
                     {},
                     &node});
    for (const Attribute& attribute : node.attributes) {
      if (!attribute.graph) continue;
      for (const std::string_view outer : attribute.graph->outer_names) exported_.emplace(outer);
    }
  }
  set_nodes(std::move(nodes));
}

void Draft::take_names(const Graph& graph) {
  for (const Tensor& tensor : graph.initializers) names_.emplace(tensor.name);
  for (const Declaration& input : graph.inputs) names_.emplace(input.name);
  for (const Node& node : graph.nodes) {
    names_.emplace(node.name);
    for (const std::string_view output : node.outputs) names_.emplace(output);
    for (const Attribute& attribute : node.attributes) {
      if (attribute.graph) take_names(*attribute.graph);
    }
  }
}

void Draft::set_nodes(DraftNodes nodes) {
  std::set<std::string> used = exported_;
  const auto is_used = [&](const std::string& value) {
    return !value.empty() && used.contains(value);
  };
  nodes_.clear();
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    if (std::ranges::none_of(node->outputs, is_used)) continue;
    used.insert(node->inputs.begin(), node->inputs.end());
    nodes_.push_back(std::move(*node));
  }
  std::ranges::reverse(nodes_);

  producers_.clear();
  readers_.clear();
  for (size_t index = 0; index < nodes_.size(); ++index) {
    for (const std::string& input : nodes_[index].inputs) readers_[input].push_back(index);
    for (const std::string& output : nodes_[index].outputs) producers_[output] = index;
  }
}

const std::vector<size_t>& Draft::readers(const std::string& value) const {
  static const std::vector<size_t> none;
  const auto found = readers_.find(value);
  return found == readers_.end() ? none : found->second;
}

const DraftNode* Draft::sole_reader(const std::string& value) const {
  return readers(value).size() == 1 && !is_exported(value) ? &nodes_[readers(value)[0]] : nullptr;
}

NDArray Draft::constant(const std::string& value) {
  if (added_.contains(value)) return added_.at(value);
  if (initializers_.contains(value)) return weights_.load(*initializers_.at(value));
  if (value.empty() || !producers_.contains(value)) return {};
  const DraftNode& node = nodes_[producers_.at(value)];
  if (node.is("Constant")) {
    const Attribute& held = node.original->attributes.at(0);
    if (held.tensor) return weights_.load(*held.tensor);
    if (held.value->kind != AttributeValue::reals) return {};
    return from_vector(held.value->real_values).astype(DType::f32);
  }
  if (!node.is("Identity") && !node.is("Transpose")) return {};
  NDArray source = constant(node.input(0));
  if (node.is("Identity") || !source.defined()) return source;
  const AttributeValue* const order = node.value("perm");
  return transpose(source, order != nullptr ? Dims::of(order->integer_values) : Dims());
}

std::string Draft::add_constant(const std::string& wish, const NDArray& array) {
  std::string name = fresh_name(wish);
  added_[name] = array;
  return name;
}

std::string Draft::fresh_name(const std::string& wish) {
  std::string name = wish;
  for (int attempt = 1; !names_.insert(name).second; ++attempt) name = text({wish, "_", attempt});
  return name;
}

}  // namespace tenon::onnx
