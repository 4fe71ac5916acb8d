#include "onnx/value_types.hpp"

#include <algorithm>

namespace tenon::onnx {
namespace {

const Value* input_of(const Program& program, const Step& step, size_t input) {
  const bool is_given = input < step.input_count && step.inputs[input] != no_slot;
  return is_given ? &program.values[step.inputs[input]] : nullptr;
}

std::optional<NarrowType> narrow_result(const Program& program, const Step& step) {
  const auto as_input = [&](size_t input) {
    const Value* value = input_of(program, step, input);
    return value != nullptr ? value->narrow_type : std::nullopt;
  };
  const auto as_named = [&](std::string_view attribute) {
    const AttributeValue* value = step.attributes.find(attribute);
    return value != nullptr && value->kind == AttributeValue::integer
               ? find_narrow_type(value->integer_values[0])
               : std::nullopt;
  };
  if (step.type == "Cast") return as_named("to");
  if (step.type == "CastLike") return as_input(1);
  if (step.type == "ConstantOfShape") return step.attributes.tensor_type;
  if (step.type.ends_with("QuantizeLinear"))
    return as_input(2) ? as_input(2) : as_named("output_dtype");
  // The other operators that ONNX defines on such integers.
  constexpr std::string_view movers[] = {"Flatten", "Identity",  "Pad",      "Reshape",
                                         "Squeeze", "Transpose", "Unsqueeze"};
  return as_input(0) && std::ranges::count(movers, step.type) > 0 ? as_input(0) : std::nullopt;
}

}  // namespace

void note_output_types(Program& program, const Step& step) {
  using enum Traits::Containers;
  const Value* const first = input_of(program, step, 0);
  const bool passes_container =
      step.traits.containers == as_first_input && first != nullptr && first->is_container;
  for (size_t output = 0; output < step.outputs.size(); ++output) {
    if (step.outputs[output] == no_slot) continue;
    Value& value = program.values[step.outputs[output]];
    value.is_container = step.traits.containers == always || passes_container;
    value.narrow_type = narrow_result(program, step);
    // A loop's body gives its condition first. With no trips, the loop gives what it was given.
    const bool is_loop = step.type == "Loop";
    for (const Block& block : step.blocks) {
      const size_t position = output + (is_loop ? 1 : 0);
      if (position >= block.outputs.size()) continue;
      value.is_container |= program.values[block.outputs[position]].is_container;
      value.narrow_type = program.values[block.outputs[position]].narrow_type;
    }
    if (const Value* initial = is_loop ? input_of(program, step, output + 2) : nullptr)
      value.is_container |= initial->is_container;
  }
}

}  // namespace tenon::onnx
