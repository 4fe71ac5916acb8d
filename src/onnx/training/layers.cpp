#include "onnx/training/layers.hpp"

#include <algorithm>
#include <set>

#include "onnx/element_types.hpp"
#include "onnx/lower.hpp"
#include "onnx/wire.hpp"

namespace tenon::onnx {
namespace {

/// From "fc.weight", or from what tools make of that, such as "fc.MatMul.weight_Q4".
std::string module_in_weight(std::string_view name) {
  const size_t end = name.rfind(".weight");
  if (end == std::string_view::npos) return "";
  name = name.substr(0, end);
  return std::string(name.ends_with(".MatMul") ? name.substr(0, name.rfind('.')) : name);
}

/// PyTorch's newer exporter notes the modules around a node, as "['', 'a', 'a.b', 'linear']".
std::string module_in_metadata(const Node& node) {
  constexpr int metadata_field = 9;
  for (Fields field(node.message); field.next();) {
    if (field.number() != metadata_field) continue;
    const auto [key, scopes] = parse_entry(field.bytes());
    const size_t end = scopes.rfind("', '");
    if (key != "pkg.torch.onnx.name_scopes" || end == std::string_view::npos || end == 0) continue;
    const size_t begin = scopes.rfind('\'', end - 1) + 1;
    return std::string(scopes.substr(begin, end - begin));
  }
  return "";
}

/// The older one names a node "/blocks.0/mlp/mlp.2/MatMul", in which a list repeats its own name.
std::string module_in_path(std::string_view path) {
  std::string module;
  std::string_view last;
  for (size_t begin = 1, end = 0;
       path.starts_with('/') && (end = path.find('/', begin)) != path.npos; begin = end + 1) {
    std::string_view part = path.substr(begin, end - begin);
    const bool repeats =
        !last.empty() && part.starts_with(last) && part.substr(last.size()).starts_with('.');
    module += repeats ? std::string(part.substr(last.size()))
                      : (module.empty() ? "" : ".") + std::string(part);
    last = part;
  }
  return module;
}

class LayerFinder {
 public:
  explicit LayerFinder(const Graph& graph) : graph_(graph) {
    for (const Tensor& tensor : graph.initializers) initializers_[tensor.name] = &tensor;
    for (const Declaration& output : graph.outputs) ++uses_[output.name];
    for (const Node& node : graph.nodes) {
      for (const std::string_view output : node.outputs) producers_[output] = &node;
      for (const std::string_view input : node.inputs) {
        ++uses_[input];
        readers_[input] = &node;
      }
      for (const Attribute& attribute : node.attributes) {
        for (const std::string_view name : attribute.graph ? attribute.graph->outer_names : Names{})
          ++uses_[name];
      }
    }
  }

  std::vector<LinearNode> run() {
    std::vector<LinearNode> found;
    std::map<std::string, const Tensor*> owners;
    std::map<const Tensor*, std::string> names;
    for (const Node& node : graph_.nodes) {
      std::optional<LinearNode> linear = match(node);
      if (!linear) continue;
      std::string& name = linear->layer.name =
          names.try_emplace(linear->weight, name_of(*linear)).first->second;
      while (owners.try_emplace(name, linear->weight).first->second != linear->weight) name += "_";
      names[linear->weight] = name;
      linear->layer.is_head = gives_output(node);
      found.push_back(std::move(*linear));
    }
    for (LinearNode& linear : found) {
      const auto own_uses = std::ranges::count(found, linear.weight, &LinearNode::weight);
      const Node* reader = readers_[linear.weight->name];
      const bool is_turned = reader->type == "Transpose";
      linear.can_merge &=
          is_turned ? uses_[linear.weight->name] == 1 && uses_[reader->outputs[0]] == own_uses
                    : uses_[linear.weight->name] == own_uses;
    }
    if (std::ranges::all_of(found, [](const LinearNode& each) { return each.layer.is_head; })) {
      for (LinearNode& linear : found) linear.layer.is_head = false;
    }
    return found;
  }

 private:
  const Tensor* initializer(std::string_view name) const {
    const auto found = initializers_.find(name);
    return found != initializers_.end() ? found->second : nullptr;
  }

  DType dtype_of(const Node& node, size_t input) const {
    const Tensor* tensor = input < node.inputs.size() ? initializer(node.inputs[input]) : nullptr;
    return tensor != nullptr ? find_dtype(tensor->type).value_or(DType::f32) : DType::f32;
  }

  std::optional<LinearNode> match(const Node& node) const {
    if (node.inputs.size() < 2 || node.outputs.size() != 1) return {};
    const std::string type = operator_name(node);
    if (type == "com.microsoft.MatMulNBits" && initializer(node.inputs[1]) != nullptr) {
      const auto size = [&](const char* name) {
        return static_cast<int64_t>(node.number(name, 0));
      };
      return LinearNode{{"", size("K"), size("N")}, &node, initializer(node.inputs[1]),
                        dtype_of(node, 2),          false, false};
    }
    if ((type != "MatMul" && type != "Gemm") || node.number("transA", 0) != 0 ||
        node.number("alpha", 1) != 1)
      return {};
    LinearNode linear{{}, &node, nullptr, DType::f32, node.number("transB", 0) == 0, true};
    std::string_view source = node.inputs[1];
    std::optional<DType> dtype;
    while (producers_.contains(source)) {
      const Node& step = *producers_.at(source);
      if (step.inputs.empty()) return {};
      if (step.type == "Transpose") {
        const AttributeValue* const order = step.value("perm");
        if (order == nullptr || order->integer_values != std::vector<int64_t>{0, 1})
          linear.is_input_major = !linear.is_input_major;
      } else if (step.type == "DequantizeLinear") {
        dtype = dtype.value_or(dtype_of(step, 1));
      } else if (step.type == "Cast") {
        if (!dtype) dtype = find_dtype(static_cast<int64_t>(step.number("to", 0)));
      } else {
        return {};
      }
      source = step.inputs[0];
    }
    linear.weight = initializer(source);
    if (linear.weight == nullptr || linear.weight->dims.size() != 2) return {};
    linear.can_merge = !dtype;
    if (!dtype) dtype = find_dtype(linear.weight->type);
    if (!dtype || !is_floating(*dtype)) return {};
    linear.dtype = *dtype;
    const std::vector<int64_t>& dims = linear.weight->dims;
    linear.layer = {"", dims[linear.is_input_major ? 0 : 1], dims[linear.is_input_major ? 1 : 0],
                    type == "Gemm" && linear.is_input_major};
    return linear;
  }

  std::string name_of(const LinearNode& linear) const {
    // A head may use the table of embeddings, whose name is not its own.
    const bool is_shared =
        uses_.at(linear.weight->name) > 1 && linear.node->inputs[1] != linear.weight->name;
    for (const std::string& name :
         {module_in_metadata(*linear.node), is_shared ? "" : module_in_weight(linear.weight->name),
          module_in_path(linear.node->name), std::string(linear.node->name)}) {
      if (!name.empty()) return name;
    }
    return std::string(linear.weight->name);
  }

  /// Also through its bias, or a change of shape or dtype.
  bool gives_output(const Node& node) const {
    for (const Node* last = &node;;) {
      const std::string_view name = last->outputs[0];
      if (std::ranges::count(graph_.outputs, name, &Declaration::name) > 0) return true;
      if (!readers_.contains(name)) return false;
      last = readers_.at(name);
      const bool is_bias =
          last->type == "Add" && std::ranges::any_of(last->inputs, [&](std::string_view input) {
            return initializer(input);
          });
      if (last->outputs.empty() || (!is_bias && last->type != "Reshape" && last->type != "Cast"))
        return false;
    }
  }

  const Graph& graph_;
  std::map<std::string_view, const Tensor*> initializers_;
  std::map<std::string_view, const Node*> producers_;
  std::map<std::string_view, const Node*> readers_;  ///< The last of each value.
  std::map<std::string_view, int> uses_;
};

}  // namespace

std::vector<LinearNode> find_linear_nodes(const Graph& graph) { return LayerFinder(graph).run(); }

}  // namespace tenon::onnx
