#include "onnx/lower.hpp"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "onnx/draws.hpp"
#include "onnx/element_types.hpp"
#include "onnx/limits.hpp"
#include "onnx/local_functions.hpp"
#include "onnx/segments.hpp"
#include "onnx/typed_function.hpp"
#include "onnx/value_types.hpp"
#include "onnx/weights.hpp"
#include "tenon/creation.hpp"
#include "tenon/ops/views.hpp"

namespace tenon::onnx {
namespace {

// A node's attributes, with references to those of a function's caller resolved.
using Bindings = std::map<std::string_view, const Attribute*>;

// Where a node stands: in the main graph, a subgraph or an inlined function.
struct Place {
  const Opsets& opsets;
  const Bindings& bindings;
  std::string prefix;
  int depth = 0;
  Block& block;
  std::unordered_map<std::string_view, Slot> slots;
  bool is_given_containers = false;  ///< Then so may be the inputs that a subgraph leaves untyped.

  Slot slot(std::string_view name) const {
    if (name.empty()) return no_slot;
    const auto found = slots.find(name);
    if (found == slots.end()) fail<FileError>({"nothing defines the value ", quote(name)});
    return found->second;
  }
};

Bindings bindings_of(const Node& node, const Place& place) {
  Bindings bindings;
  for (const Attribute& attribute : node.attributes) {
    if (attribute.reference.empty()) {
      bindings[attribute.name] = &attribute;
    } else if (place.bindings.contains(attribute.reference)) {
      bindings[attribute.name] = place.bindings.at(attribute.reference);
    }
  }
  return bindings;
}

std::vector<bool> named_outputs(const Node& node) {
  std::vector<bool> is_named;
  for (const std::string_view name : node.outputs) is_named.push_back(!name.empty());
  return is_named;
}

InputSet named_among(const Names& names) {
  InputSet named;
  for (size_t index = 0; index < names.size(); ++index) {
    if (!names[index].empty()) named.insert(index);
  }
  return named;
}

NodeOutline outline_of(const Node& node, const Bindings& bindings, const Step& step) {
  NodeOutline outline{std::string(node.type), step.attributes.opset, {}, {}, named_outputs(node)};
  for (const auto& [name, attribute] : bindings) {
    outline.attributes.emplace_back(name, attribute->message);
  }
  for (const Slot slot : std::span(step.inputs).first(step.input_count)) {
    outline.inputs.push_back(slot != no_slot);
  }
  return outline;
}

NDArray constant_of(const AttributeValue& value) {
  const std::vector<float> reals(value.real_values.begin(), value.real_values.end());
  switch (value.kind) {
    case AttributeValue::integer: return from_vector(value.integer_values, {});
    case AttributeValue::integers: return from_vector(value.integer_values);
    case AttributeValue::real: return from_vector(reals, {});
    case AttributeValue::reals: return from_vector(reals);
    default: fail<FileError>({"it has no value"});
  }
}

Value declared_value(const ValueInfo& input) {
  if (!input.shape) return {.varies = true};
  std::vector<int64_t> open_axes;
  for (int64_t axis = 0; axis < std::ssize(*input.shape); ++axis) {
    if ((*input.shape)[axis].size < 0) open_axes.push_back(axis);
  }
  return {.varies = !open_axes.empty(), .open_axes = open_axes};
}

constexpr Operator function_call = {"", [](const Call& call) { return call.run_function(); }};

NDArray unpacked(const NDArray& bytes, int64_t type, const Shape& shape) {
  return reshape(find_narrow_type(type)->unpacked(bytes, shape.product()), shape);
}

// As a step on weights it becomes part of a constant's recipe, and the file's bytes stay as they
// are.
constexpr Operator unpacking = {"", [](const Call& call) {
                                  return unpacked(call[0], call.node.integer("type"),
                                                  call.node.integers("shape"));
                                }};

class Lowerer {
 public:
  Lowerer(const std::vector<Function>& functions, Weights* weights,
          const Adaptation* adaptation = nullptr)
      : weights_(weights), adaptation_(adaptation), functions_(functions) {}

  Lowered model(const ModelFile& file) {
    const Bindings none;
    Place place{file.opsets, none, "", 0, program_->main};
    add_graph(file.graph, place);
    for (const auto& [name, slot] : place.slots) {
      if (slot != no_slot && !lacks_.contains(slot)) program_->names.emplace_back(name, slot);
    }
    return finish();
  }

  Lowered function(const Function& body, const NodeOutline& node) {
    std::vector<Attribute> attributes;
    attributes.reserve(node.attributes.size());
    Bindings bindings;
    for (const auto& [name, message] : node.attributes) {
      bindings[name] = &attributes.emplace_back(parse_attribute(message));
    }
    Block& main = program_->main;
    Slots inputs;
    for (const bool is_given : node.inputs) {
      inputs.push_back(is_given ? main.inputs.emplace_back(add_value({.varies = true})) : no_slot);
    }
    main.input_count = main.inputs.size();
    const Place place{body.opsets, bindings, "", 0, main};
    main.outputs = inline_function(body, inputs, node.outputs, bindings, "", place);
    std::erase(main.outputs, no_slot);
    return finish();
  }

 private:
  Lowered finish() { return {std::move(program_), {unsupported_.begin(), unsupported_.end()}}; }

  Slot add_value(Value value) {
    program_->values.push_back(std::move(value));
    return static_cast<Slot>(program_->values.size() - 1);
  }

  void spend(size_t parts) { check_part_count(parts_ += parts); }

  NDArray load(const Tensor& tensor) const {
    if (adaptation_ == nullptr) return weights_->load(tensor);
    NDArray& array = adaptation_->arrays[&tensor];
    if (!array.defined()) array = weights_->load(tensor);
    return array;
  }

  void adapt(const Node& node, Step& step) const {
    step.attributes.training = adaptation_->is_training;
    const auto layer = adaptation_->layers.find(&node);
    if (layer == adaptation_->layers.end()) return;
    step.adapted_layer = layer->second;
    step.traits.draws = adaptation_->is_training && adaptation_->adapter->dropout() > 0;
  }

  Slot add_tensor(const Tensor& tensor) {
    const auto [entry, is_new] = tensors_.try_emplace(&tensor);
    if (!is_new) return entry->second;
    std::vector<std::string> lacks;
    const bool is_narrow = find_narrow_type(tensor.type) && tensor.sparse_parts.empty();
    if (!find_dtype(tensor.type) && !is_narrow)
      lacks.push_back("type " + element_type_name(tensor.type));
    if (tensor.dims.size() > max_rank) lacks.push_back(text({"rank above ", max_rank}));
    const bool is_wanted = weights_ != nullptr && unsupported_.empty() && lacks.empty();
    entry->second = add_value({Source::weights, is_wanted ? load(tensor) : NDArray()});
    if (is_narrow) entry->second = add_unpacking(tensor, entry->second);
    if (!lacks.empty()) lacks_[entry->second] = std::move(lacks);
    return entry->second;
  }

  Slot add_unpacking(const Tensor& tensor, Slot bytes) {
    Step step{.name = printable(tensor.name),
              .type = element_type_name(tensor.type),
              .op = &unpacking,
              .inputs = {bytes},
              .input_count = 1};
    step.attributes.add("type", {AttributeValue::integer, {tensor.type}});
    step.attributes.add("shape", {AttributeValue::integers, tensor.dims});
    const Slot slot = add_step(std::move(step), {true}, program_->main)[0];
    program_->values[slot].narrow_type = find_narrow_type(tensor.type);
    return slot;
  }

  // A constant that Tenon cannot hold matters only once something uses it.
  void use(Slot slot) {
    if (const auto found = lacks_.find(slot); found != lacks_.end()) {
      unsupported_.insert(found->second.begin(), found->second.end());
    }
  }

  void add_graph(const Graph& graph, Place& place) {
    spend(graph.inputs.size() + graph.initializers.size() + graph.outputs.size());
    Block& block = place.block;
    const bool is_main = &block == &program_->main;
    const auto check = [&](const Declaration& value) {
      if (!value.unsupported.empty() && (is_main || !value.is_container))
        unsupported_.insert(value.unsupported);
    };
    Slots own_inputs;
    for (const Declaration& input : graph.inputs) {
      check(input);
      Value value = is_main ? declared_value(input.info) : Value{.varies = true};
      value.is_container = input.is_container || (place.is_given_containers && !input.info.dtype);
      value.narrow_type = find_narrow_type(input.element_type);
      own_inputs.push_back(place.slots[input.name] = add_value(std::move(value)));
    }
    block.inputs.insert(block.inputs.begin(), own_inputs.begin(), own_inputs.end());
    block.input_count = own_inputs.size();
    for (const Tensor& tensor : graph.initializers) place.slots[tensor.name] = add_tensor(tensor);
    for (const Node& node : graph.nodes) add_node(node, place);
    for (const Declaration& output : graph.outputs) {
      check(output);
      block.outputs.push_back(place.slot(output.name));
      if (block.outputs.back() == no_slot) fail<FileError>({"an output of a graph has no value"});
      use(block.outputs.back());
      block.declared_outputs.push_back(output.info);
    }
  }

  static int deeper(const Place& place) {
    if (place.depth + 1 < max_nesting) return place.depth + 1;
    fail<Unsupported>({"graphs and functions are nested more than ", max_nesting, " deep"});
  }

  Block subgraph(std::string_view name, const Graph& graph, const Place& outer, const Step& step) {
    spend(graph.outer_names.size());
    Block block{printable(name)};
    Place place{outer.opsets, outer.bindings, "", deeper(outer), block};
    place.is_given_containers =
        step.type == "Loop" && std::ranges::any_of(step.inputs, [&](Slot slot) {
          return slot != no_slot && program_->values[slot].is_container;
        });
    std::set<Slot> captured;
    for (const std::string_view outer_name : graph.outer_names) {
      const Slot slot = place.slots[outer_name] = outer.slot(outer_name);
      if (slot != no_slot && program_->values[slot].source != Source::weights)
        captured.insert(slot);
    }
    block.inputs.assign(captured.begin(), captured.end());
    add_graph(graph, place);
    return block;
  }

  Slots inline_function(const Function& function, const Slots& inputs,
                        const std::vector<bool>& wanted, Bindings bindings, std::string prefix,
                        const Place& caller) {
    const Graph& body = function.body;
    spend(body.inputs.size() + function.defaults.size());
    if (inputs.size() > body.inputs.size()) fail<FileError>({"it has too many inputs"});
    for (const Attribute& fallback : function.defaults) bindings.emplace(fallback.name, &fallback);
    Place place{function.opsets.empty() ? caller.opsets : function.opsets, bindings,
                std::move(prefix), deeper(caller), caller.block};
    for (size_t input = 0; input < body.inputs.size(); ++input) {
      place.slots[body.inputs[input].name] = input < inputs.size() ? inputs[input] : no_slot;
    }
    for (const Node& node : body.nodes) add_node(node, place);
    Slots outputs(wanted.size(), no_slot);
    for (size_t output = 0; output < wanted.size(); ++output) {
      if (!wanted[output]) continue;
      if (output < body.outputs.size()) outputs[output] = place.slot(body.outputs[output].name);
      if (outputs[output] == no_slot) fail<FileError>({"it has no output ", output});
    }
    return outputs;
  }

  void add_node(const Node& node, Place& place) {
    check_node_count(++nodes_);
    spend(node.inputs.size() + node.outputs.size() + node.attributes.size());
    const std::string own_name =
        node.name.empty() ? text({printable(node.type), "_", nodes_ - 1}) : printable(node.name);
    try {
      const Slots outputs = outputs_of(node, printable(place.prefix + own_name), place);
      for (size_t output = 0; output < outputs.size(); ++output) {
        place.slots[node.outputs[output]] = outputs[output];
      }
    } catch (const Error&) {
      rethrow_with(text({"node '", own_name, "' (", operator_name(node), "): "}));
    }
  }

  Slots outputs_of(const Node& node, const std::string& name, const Place& place) {
    const Bindings bindings = bindings_of(node, place);
    const int64_t opset = place.opsets.contains("") ? place.opsets.at("") : 0;
    Step step{.name = name, .type = operator_name(node), .attributes = {opset}};
    for (const std::string_view input : node.inputs) step.inputs.push_back(place.slot(input));
    step.input_count = step.inputs.size();
    step.attributes.named_inputs = named_among(node.inputs);
    step.attributes.named_outputs = named_among(node.outputs);

    const Function* const local = functions_.find(node);
    const bool is_standard = node.domain.empty() && opset >= 1 && opset <= latest_opset;
    if (is_standard && node.type == "Constant") return add_constant(node, bindings);
    if (is_standard) step.op = find_operator(node.type);
    if (!node.domain.empty() && local == nullptr) step.op = find_operator(step.type);
    if (step.op != nullptr) {
      step.traits = step.op->traits;
    } else if (local != nullptr) {
      check_node_count(nodes_ + functions_.inlined_nodes(*local));
      return inline_function(*local, step.inputs, named_outputs(node), bindings, name + "/", place);
    }

    for (const Slot slot : step.inputs) use(slot);
    add_attributes(node, bindings, place, step);
    std::string refusal;
    if (is_standard && step.op == nullptr) {
      refusal = refuse_body(node.type, step.attributes);
      if (refusal.empty()) use_body(outline_of(node, bindings, step), step);
    }
    if (node.domain.empty() && !is_standard) {
      unsupported_.insert(text({"opset ", opset}));
    } else if (step.op == nullptr && refusal.empty()) {
      unsupported_.insert(step.type);
    } else if (is_standard && opset < step.traits.since) {
      unsupported_.insert(text({step.type, " before opset ", step.traits.since}));
    } else if (step.traits.refusal != nullptr) {
      refusal = step.traits.refusal(step.attributes);
    }
    if (!refusal.empty()) unsupported_.insert(step.type + " " + refusal);
    if (step.traits.is_dynamic_if != nullptr)
      step.traits.is_dynamic = step.traits.is_dynamic_if(step.attributes);
    if (adaptation_ != nullptr) adapt(node, step);
    step.traits.draws = needs_draw(*program_, step);
    if (step.traits.draws) step.inputs.push_back(add_draw(step, place.block));
    return add_step(std::move(step), named_outputs(node), place.block);
  }

  Slot add_draw(const Step& user, Block& block) {
    const Slot slot = add_step(drawing_step(user, std::ssize(program_->steps)), {true}, block)[0];
    program_->values[slot].varies = false;
    std::rotate(block.steps.begin(), block.steps.end() - 1, block.steps.end());
    return slot;
  }

  Slots add_constant(const Node& node, const Bindings& bindings) {
    if (bindings.size() != 1 || node.outputs.size() != 1) {
      fail<FileError>({"it must have one attribute and one output"});
    }
    const Attribute& attribute = *bindings.begin()->second;
    if (attribute.tensor) return {add_tensor(*attribute.tensor)};
    const AttributeValue& value = *attribute.value;
    spend(value.integer_values.size() + value.real_values.size());
    const bool is_text =
        value.kind == AttributeValue::string || value.kind == AttributeValue::strings;
    const Slot slot = add_value({Source::weights, is_text ? NDArray() : constant_of(value)});
    if (is_text) lacks_[slot] = {"type string"};
    return {slot};
  }

  static void use_body(NodeOutline outline, Step& step) {
    if (!has_body(outline)) return;
    step.function = std::make_shared<TypedFunction>(std::move(outline));
    if (const std::optional<Traits> traits = step.function->traits()) {
      step.op = &function_call;
      step.traits = *traits;
    }
  }

  void add_attributes(const Node& node, const Bindings& bindings, const Place& place, Step& step) {
    for (const Attribute& own : node.attributes) {
      if (!bindings.contains(own.name)) continue;
      const Attribute& attribute = *bindings.at(own.name);
      step.attributes.values.emplace_back(printable(own.name), attribute.value);
      if (attribute.tensor) {
        const Slot slot = add_tensor(*attribute.tensor);
        use(slot);
        const Value& value = program_->values[slot];
        const Slot stored = value.narrow_type ? program_->steps[value.producer].inputs[0] : slot;
        NDArray& array = step.attributes.tensor = program_->values[stored].array;
        if (value.narrow_type && array.defined())
          array = unpacked(array, attribute.tensor->type, attribute.tensor->dims);
        step.attributes.tensor_type = value.narrow_type;
      }
      if (!attribute.graph) continue;
      // Its outer names would be those of the function's caller.
      if (&attribute != &own && !attribute.graph->outer_names.empty()) {
        unsupported_.insert("a function's graph attribute that uses outer values");
        continue;
      }
      const Block& block =
          step.blocks.emplace_back(subgraph(own.name, *attribute.graph, place, step));
      const auto outer = block.inputs.begin() + static_cast<ptrdiff_t>(block.input_count);
      step.inputs.insert(step.inputs.end(), outer, block.inputs.end());
    }
  }

  Slots add_step(Step step, const std::vector<bool>& outputs, Block& block) {
    const auto id = static_cast<StepId>(program_->steps.size());
    const Source source = classify(*program_, step);
    const bool varies = source != Source::weights && gives_varying_shapes(*program_, step);
    for (const bool is_named : outputs) {
      step.outputs.push_back(
          is_named ? add_value({.source = source, .producer = id, .varies = varies}) : no_slot);
    }
    note_output_types(*program_, step);
    if (source != Source::weights) block.steps.push_back(id);
    return program_->steps.emplace_back(std::move(step)).outputs;
  }

  Weights* weights_;
  const Adaptation* adaptation_;
  LocalFunctions functions_;
  std::unique_ptr<Program> program_ = std::make_unique<Program>();
  std::set<std::string> unsupported_;
  std::unordered_map<Slot, std::vector<std::string>> lacks_;
  std::unordered_map<const Tensor*, Slot> tensors_;
  size_t nodes_ = 0;
  size_t parts_ = 0;
};

}  // namespace

Lowered lower_model(const ModelFile& model, Weights* weights, const Adaptation* adaptation) {
  return Lowerer(model.functions, weights, adaptation).model(model);
}

Lowered lower_function(std::string_view body, const NodeOutline& node) {
  Weights weights;
  return Lowerer({}, &weights).function(parse_function(body), node);
}

std::string operator_name(const Node& node) {
  return (node.domain.empty() ? "" : printable(node.domain) + ".") + printable(node.type);
}

}  // namespace tenon::onnx
