#include "cli/input_source.hpp"

#include <algorithm>

#include "cli/arrays.hpp"
#include "cli/text.hpp"
#include "tenon/creation.hpp"
#include "tenon/error.hpp"

namespace tenon::cli {
namespace {

Shape choose_shape(const ValueInfo& input, const Dimensions& dimensions, Sizes& sizes) {
  if (!input.shape) {
    throw InvalidArgument("the model declares no shape for the input " + quote(input.name) +
                          "; give one with --shape");
  }
  Shape shape;
  for (const Dimension& axis : *input.shape) {
    const int64_t size = axis.size >= 0 ? axis.size : usual_size(shape.size(), input.shape->size());
    shape.push_back(axis.name.empty() ? size : dimensions.size_of(axis.name, size, sizes));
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

InputSource::InputSource(const Model& model, NamedArrays given, NamedShapes shapes,
                         Dimensions dimensions, int seed)
    : declared_(model.inputs()),
      given_(std::move(given)),
      shapes_(std::move(shapes)),
      dimensions_(std::move(dimensions)),
      generator_(seed) {
  for (const auto& [name, array] : given_) shapes_[name] = array.shape();
  draw();
}

void InputSource::draw() {
  sizes_ = dimensions_.draw(generator_);
  // The shapes that are known tell the other inputs their sizes.
  for (const ValueInfo& input : declared_) {
    if (!input.shape || !shapes_.contains(input.name)) continue;
    const Shape& shape = shapes_.at(input.name);
    for (size_t axis = 0; axis < std::min(shape.size(), input.shape->size()); ++axis) {
      const std::string& name = (*input.shape)[axis].name;
      if (!name.empty()) sizes_.try_emplace(name, shape[axis]);
    }
  }
  for (const ValueInfo& input : declared_) {
    const std::string& name = input.name;
    const Shape shape =
        shapes_.contains(name) ? shapes_.at(name) : choose_shape(input, dimensions_, sizes_);
    inputs_[name] = given_.contains(name) ? given_.at(name) : generate(input, shape, generator_);
  }
}

void InputSource::explaining(const std::function<void()>& work) const {
  try {
    work();
  } catch (const InvalidArgument& error) {
    std::string made_up;
    for (const auto& [name, array] : inputs_) {
      if (!given_.contains(name)) made_up += "\n  " + printable(name) + " " + type_text(array);
    }
    if (made_up.empty()) throw;
    std::vector<std::string> sizes;
    for (const auto& [name, size] : sizes_)
      sizes.push_back(printable(name) + "=" + std::to_string(size));
    throw InvalidArgument(
        error.what() + ("\nThese inputs were generated, and may not fit the model:" + made_up) +
        (sizes.empty() ? "" : "\nThe named dimensions were " + join(sizes) + ".") +
        "\nChoose sizes with --dim NAME=SIZE or --shape, or give real inputs with --input.");
  }
}

}  // namespace tenon::cli
