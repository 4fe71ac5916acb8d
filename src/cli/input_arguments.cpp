#include "cli/input_arguments.hpp"

#include "cli/arrays.hpp"
#include "cli/text.hpp"

namespace tenon::cli {
namespace {

/// Also takes a shape as Tenon or Python prints it: "[1, 3]", "(1, 3)" or "(3,)".
Shape parse_shape(const std::string& given) {
  const std::string complaint = "--shape takes sizes as in 1x3x224x224, but got " + quote(given);
  std::string_view text = trimmed(given);
  if ((text.starts_with('[') && text.ends_with(']')) ||
      (text.starts_with('(') && text.ends_with(')'))) {
    text = trimmed(text.substr(1, text.size() - 2));
    if (text.size() > 1 && text.ends_with(',')) text.remove_suffix(1);
  }
  Shape shape;
  for (const std::string_view part : split(text, "xX,")) {
    const std::optional<int64_t> size = parse_size(part);
    if (!size) throw UsageError(complaint);
    shape.push_back(*size);
  }
  return shape;
}

NamedShapes parse_shapes(const std::vector<std::string>& arguments, const Model& model) {
  NamedShapes shapes;
  for (const std::string& argument : arguments) {
    const auto [name, value] = split_assignment(argument, inputs_of(model));
    if (const size_t equals = value.rfind('='); !name && equals != std::string::npos)
      refuse_name(value.substr(0, equals), inputs_of(model));
    const Shape shape = parse_shape(value);
    if (name) {
      shapes[*name] = shape;
    } else {
      for (const ValueInfo& input : model.inputs()) shapes.try_emplace(input.name, shape);
    }
  }
  return shapes;
}

}  // namespace

void InputArguments::declare_files(const Arguments& arguments) {
  arguments.under("INPUTS").add(
      files_, {"-i,--input", "[NAME=]FILE",
               "A .npy file with one input, or a .npz or .safetensors with several; repeatable"});
}

void InputArguments::declare(const Arguments& arguments) {
  declare_files(arguments);
  const Arguments inputs = arguments.under("INPUTS");
  inputs.add(dimensions_,
             {"--dim", "NAME=SIZE",
              "A named dimension of generated inputs: 64, past+1, or for bench 8..128"});
  inputs.add(shapes_, {"--shape", "[NAME=]SIZES",
                       "The shape of one generated input, or of all, as in 1x3x224x224"});
  inputs.add(seed_, {"--seed", "N", "The seed of the generated inputs"});
}

NamedArrays InputArguments::read(const Model& model) const {
  return read_arrays(files_, inputs_of(model));
}

InputSource InputArguments::source(const Model& model) const {
  return {model, read(model), parse_shapes(shapes_, model), Dimensions(dimensions_, model), seed_};
}

InputSource InputArguments::fixed_source(const Model& model) const {
  InputSource made = source(model);
  if (const auto ranges = made.dimensions().ranges(); !ranges.empty())
    throw UsageError("only bench takes a range, such as " + quote(ranges[0]));
  return made;
}

}  // namespace tenon::cli
