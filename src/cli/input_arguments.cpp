#include "cli/input_arguments.hpp"

#include <algorithm>
#include <set>

#include "cli/arrays.hpp"
#include "cli/text.hpp"
#include "tenon/creation.hpp"
#include "tenon/random.hpp"

namespace tenon::cli {
namespace {

/// The sizes of the dimensions that a model names.
using Sizes = std::map<std::string, int64_t>;

std::string_view trimmed(std::string_view text) {
  while (text.starts_with(' ')) text.remove_prefix(1);
  while (text.ends_with(' ')) text.remove_suffix(1);
  return text;
}

int64_t parse_size(std::string_view text, const std::string& complaint) {
  const std::optional<int64_t> size = parse_number<int64_t>(trimmed(text));
  if (!size || *size < 0) throw UsageError(complaint);
  return *size;
}

Sizes parse_sizes(const std::vector<std::string>& arguments, const Model& model) {
  std::set<std::string> known;
  for (const ValueInfo& input : model.inputs()) {
    for (const Dimension& axis : input.shape.value_or(std::vector<Dimension>())) {
      if (!axis.name.empty()) known.insert(axis.name);
    }
  }
  Sizes sizes;
  for (const std::string& argument : arguments) {
    const std::string complaint = "--dim takes NAME=SIZE, but got " + quote(argument);
    const size_t equals = argument.rfind('=');
    if (equals == std::string::npos) throw UsageError(complaint);
    const std::string name = argument.substr(0, equals);
    sizes[name] = parse_size(argument.substr(equals + 1), complaint);
    if (known.contains(name)) continue;
    throw InvalidArgument("the model's inputs have no dimension " + quote(name) + "; they name " +
                          (known.empty() ? "none" : join({known.begin(), known.end()})));
  }
  return sizes;
}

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
  for (size_t start = 0; !text.empty() && start <= text.size();) {
    const size_t end = std::min(text.find_first_of("xX,", start), text.size());
    shape.push_back(parse_size(text.substr(start, end - start), complaint));
    start = end + 1;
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

/// A batch of one, of colour images or of sequences.
int64_t usual_size(size_t axis, size_t rank) {
  if (axis == 0) return 1;
  if (rank != 4) return 128;
  return axis == 1 ? 3 : 224;
}

Shape choose_shape(const ValueInfo& input, Sizes& sizes) {
  if (!input.shape) {
    throw InvalidArgument("the model declares no shape for the input " + quote(input.name) +
                          "; give one with --shape");
  }
  Shape shape;
  for (const Dimension& axis : *input.shape) {
    const int64_t size = axis.size >= 0 ? axis.size : usual_size(shape.size(), input.shape->size());
    shape.push_back(axis.name.empty() ? size : sizes.try_emplace(axis.name, size).first->second);
  }
  return shape;
}

/// Values that nearly any model accepts: a mask hides nothing, and an index fits any table.
NDArray generate(const ValueInfo& input, const Shape& shape, Generator& generator) {
  const DType dtype = input.dtype.value_or(DType::f32);
  const std::string name = lower_case(input.name);
  if (dtype == DType::boolean || name.find("mask") != std::string::npos) return ones(shape, dtype);
  if (is_floating(dtype)) return randn(shape, generator, dtype);
  if (dtype == DType::u8) return randint(shape, 0, 256, generator, dtype);
  if (dtype == DType::i8) return randint(shape, -128, 128, generator, dtype);
  if (name.find("type") != std::string::npos) return zeros(shape, dtype);
  // A lone integer is more often a count or a length than an index.
  return shape.product() == 1 ? ones(shape, dtype) : randint(shape, 0, 2, generator, dtype);
}

}  // namespace

void InputArguments::declare_files(const Arguments& arguments) {
  arguments.under("INPUTS").add(
      files_, {"-i,--input", "[NAME=]FILE",
               "A .npy file with one input, or a .safetensors file with several; repeatable"});
}

void InputArguments::declare(const Arguments& arguments) {
  declare_files(arguments);
  const Arguments inputs = arguments.under("INPUTS");
  inputs.add(dimensions_, {"--dim", "NAME=SIZE",
                           "The size of a named dimension in generated inputs; repeatable"});
  inputs.add(shapes_, {"--shape", "[NAME=]SIZES",
                       "The shape of one generated input, or of all, as in 1x3x224x224"});
  inputs.add(seed_, {"--seed", "N", "The seed of the generated inputs"});
}

NamedArrays InputArguments::read(const Model& model) const {
  return read_arrays(files_, inputs_of(model));
}

NamedArrays InputArguments::read_or_generate(const Model& model) const {
  const NamedArrays given = read(model);
  Sizes sizes = parse_sizes(dimensions_, model);
  NamedShapes shapes = parse_shapes(shapes_, model);
  for (const auto& [name, array] : given) shapes[name] = array.shape();
  // The shapes that are known tell the other inputs their sizes.
  for (const ValueInfo& input : model.inputs()) {
    if (!input.shape || !shapes.contains(input.name)) continue;
    const Shape& shape = shapes.at(input.name);
    for (size_t axis = 0; axis < std::min(shape.size(), input.shape->size()); ++axis) {
      sizes.try_emplace((*input.shape)[axis].name, shape[axis]);
    }
  }

  Generator generator(seed_);
  NamedArrays inputs;
  for (const ValueInfo& input : model.inputs()) {
    const std::string& name = input.name;
    const Shape shape = shapes.contains(name) ? shapes.at(name) : choose_shape(input, sizes);
    inputs[name] = given.contains(name) ? given.at(name) : generate(input, shape, generator);
  }
  return inputs;
}

}  // namespace tenon::cli
