#include "onnx/training/roles.hpp"

#include <algorithm>
#include <set>

#include "onnx/element_types.hpp"
#include "onnx/wire.hpp"

namespace tenon::onnx {
namespace {

constexpr size_t running_mean = 3;

bool is_standard(const Node& node, std::string_view type) {
  return node.domain.empty() && node.type == type;
}

bool holds_floats(const Tensor& tensor) {
  const std::optional<DType> dtype = find_dtype(tensor.type);
  return dtype && is_floating(*dtype);
}

bool is_float_array(const Tensor& tensor) { return holds_floats(tensor) && !tensor.dims.empty(); }

/// Whether the floats at this input of a step are no weight.
bool is_setting(const Step& step, size_t input) {
  const std::string_view type = step.type;
  if (step.traits.reads.contains(input) || type == "NonMaxSuppression") return true;
  if (type == "RotaryEmbedding") return input >= 1;
  if (type == "com.microsoft.RotaryEmbedding") return input >= 2;
  if (type == "com.microsoft.GroupQueryAttention") return input >= 7;
  if (type == "com.microsoft.MatMulNBits") return input >= 1 && input != 5;
  return type.find("uantize") != type.npos || type.find("QLinear") != type.npos ||
         type.starts_with("com.microsoft.Q") != (type == "com.microsoft.QuickGelu") ||
         type.find("MatMulInteger") != type.npos;
}

bool is_layer_with_weights(const Step& step) {
  const std::string_view type = step.type;
  return type.starts_with("Conv") || type == "Gemm" || type == "MatMul" || type == "PRelu" ||
         type.ends_with("Normalization");
}

/// What PyTorch's newer exporter notes as no parameter, or as folded from values that are none.
std::set<std::string_view> noted_constants(const Graph& graph) {
  constexpr int name_field = 1;
  constexpr int metadata_field = 4;
  std::string_view signature;
  for (const std::string_view message : graph.metadata) {
    const auto [key, value] = parse_entry(message);
    if (key.ends_with(".graph_signature")) signature = value;
  }
  // The list is "['a', 'b']", and the signature has a line "...: PARAMETER target='a'" for each.
  const auto names_parameter = [&](std::string_view list) {
    for (size_t begin = 0, end = 0; (begin = list.find('\'', end)) != list.npos &&
                                    (end = list.find('\'', begin + 1)) != list.npos;
         ++end) {
      const std::string line =
          "PARAMETER target=" + std::string(list.substr(begin, end + 1 - begin));
      if (signature.find(line) != signature.npos) return true;
    }
    return signature.empty();
  };
  std::set<std::string_view> constants;
  for (const std::string_view message : graph.value_infos) {
    std::string_view name;
    bool is_constant = false;
    for (Fields field(message); field.next();) {
      if (field.number() == name_field) name = field.bytes();
      if (field.number() != metadata_field) continue;
      const auto [key, value] = parse_entry(field.bytes());
      if (key.ends_with(".InputSpec.kind")) is_constant = value != "PARAMETER";
      if (key.ends_with(".folded_from")) is_constant = !names_parameter(value);
    }
    if (is_constant) constants.insert(name);
  }
  return constants;
}

}  // namespace

void separate_weights(Graph& graph, std::deque<std::string>& names) {
  std::map<std::string_view, Tensor> known;
  for (const Tensor& tensor : graph.initializers) known[tensor.name] = tensor;
  const bool has_weights = std::ranges::any_of(graph.initializers, is_float_array);
  std::set<std::string_view> statistics;
  std::set<std::string_view> taken;
  for (const Node& node : graph.nodes) {
    taken.insert(node.outputs.begin(), node.outputs.end());
    if (is_standard(node, "BatchNormalization") && node.inputs.size() > running_mean)
      statistics.insert(node.inputs.begin() + running_mean, node.inputs.end());
  }
  const auto add = [&](Tensor tensor, std::string_view name) {
    tensor.name = name;
    graph.initializers.push_back(known[name] = std::move(tensor));
  };

  const auto becomes_initializer = [&](const Node& node) {
    if (node.outputs.size() != 1) return false;
    const std::string_view name = node.outputs[0];
    const Tensor* tensor = nullptr;
    if (is_standard(node, "Identity") && node.inputs.size() == 1 && known.contains(node.inputs[0]))
      tensor = &known.at(node.inputs[0]);
    if (is_standard(node, "Constant") && node.attributes.size() == 1 &&
        (!has_weights || statistics.contains(name)))
      tensor = node.attributes[0].tensor.get();
    if (tensor == nullptr || !is_float_array(*tensor)) return false;
    add(*tensor, name);
    return true;
  };
  for (Node& node : std::exchange(graph.nodes, {})) {
    if (!becomes_initializer(node)) graph.nodes.push_back(std::move(node));
  }

  std::map<std::string_view, int> uses;
  for (const Node& node : graph.nodes) {
    for (const std::string_view input : node.inputs) ++uses[input];
  }
  for (Node& node : graph.nodes) {
    if (!is_standard(node, "BatchNormalization")) continue;
    for (size_t input = running_mean; input < node.inputs.size(); ++input) {
      std::string_view& name = node.inputs[input];
      if (!known.contains(name) || uses[name] == 1) continue;
      std::string& fresh =
          names.emplace_back(std::string(name) + "_" + std::to_string(--uses[name]));
      while (known.contains(fresh) || taken.contains(fresh)) fresh += "_";
      add(known.at(name), fresh);
      name = fresh;
    }
  }
}

std::vector<std::pair<Tensor*, Role>> find_roles(Graph& graph, const Program& program) {
  std::set<Slot> settings;
  std::set<Slot> statistics;
  std::set<Slot> of_layers;
  for (auto step = program.steps.rbegin(); step != program.steps.rend(); ++step) {
    const auto makes = [&](const std::set<Slot>& slots) {
      return std::ranges::any_of(step->outputs, [&](Slot slot) {
        return slots.contains(slot) && program.values[slot].source == Source::weights;
      });
    };
    for (size_t input = 0; input < step->input_count; ++input) {
      const Slot slot = step->inputs[input];
      if (slot == no_slot || step->traits.measures.contains(input)) continue;
      if (makes(settings) || is_setting(*step, input) || program.values[slot].is_needed)
        settings.insert(slot);
      if (makes(statistics) || (step->type == "BatchNormalization" && input >= running_mean))
        statistics.insert(slot);
      if (is_layer_with_weights(*step)) of_layers.insert(slot);
    }
  }
  const std::map<std::string_view, Slot> slots(program.names.begin(), program.names.end());
  const std::set<std::string_view> constants = noted_constants(graph);
  std::vector<std::pair<Tensor*, Role>> roles;
  for (Tensor& tensor : graph.initializers) {
    const auto found = slots.find(tensor.name);
    if (!holds_floats(tensor) || found == slots.end() || settings.contains(found->second)) continue;
    const bool is_named_so = tensor.name.ends_with("weight") || tensor.name.ends_with("bias");
    const bool is_weight =
        !constants.contains(tensor.name) &&
        (Shape(tensor.dims).product() > 1 || of_layers.contains(found->second) || is_named_so);
    roles.emplace_back(&tensor, statistics.contains(found->second) ? Role::statistic
                                : is_weight                        ? Role::parameter
                                                                   : Role::constant);
  }
  return roles;
}

void require_own_statistics(const Program& program) {
  for (const Step& step : program.steps) {
    if (step.type != "BatchNormalization") continue;
    for (size_t input = running_mean; input < step.input_count; ++input) {
      const Slot slot = step.inputs[input];
      const NDArray array = slot != no_slot ? program.values[slot].array : NDArray();
      if (array.defined() && array.is_writable() && array.rank() == 1) continue;
      const char* const cause = "its running statistics are not vectors that the main graph stores";
      fail<Unsupported>(
          {"node ", quote(step.name), " (BatchNormalization) has no training mode, since ", cause});
    }
  }
}

bool quantizes(const Step& step) {
  return step.type.ends_with("QuantizeLinear") ||
         step.type.find("DynamicQuantize") != std::string::npos;
}

void require_no_quantization(const Program& program, std::map<Slot, std::string> tracked) {
  std::map<Slot, std::string> faults;
  for (const Step& step : program.steps) {
    for (size_t input = 0; input < step.inputs.size(); ++input) {
      const Slot from = step.inputs[input];
      if (step.traits.measures.contains(input) || !tracked.contains(from)) continue;
      if (input == 0 && quantizes(step) && !faults.contains(from)) {
        const char* const advice = "freeze that, or train the model before it is quantised";
        faults[step.outputs[0]] =
            text({"node ", quote(step.name), " (", step.type,
                  ") rounds to integers and has no gradient, but ", quote(tracked.at(from)),
                  " comes before it and requires one; ", advice});
      }
      for (const Slot to : step.outputs) {
        if (to == no_slot) continue;
        tracked.emplace(to, tracked.at(from));
        if (faults.contains(from)) faults.emplace(to, faults.at(from));
      }
    }
  }
  for (const Slot output : program.main.outputs) {
    if (faults.contains(output)) fail<Unsupported>({faults.at(output)});
  }
}

}  // namespace tenon::onnx
