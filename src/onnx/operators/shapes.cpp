#include <algorithm>

#include "onnx/operators/tables.hpp"
#include "tenon/creation.hpp"
#include "tenon/ops/views.hpp"

namespace tenon::onnx {
namespace {

template <class List>
List of_one_shape(List sizes) {
  if (sizes.size() > max_rank) fail<Unsupported>({"Tenon has no rank above ", max_rank});
  return sizes;
}

NDArray import_shape(const Call& call) {
  const auto rank = static_cast<int64_t>(call[0].rank());
  const auto bound = [&](std::string_view name, int64_t fallback) {
    const int64_t axis = call.node.integer(name, fallback);
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  return sized::to_array(part_of(sized::shape(call[0]), bound("start", 0), bound("end", rank)));
}

NDArray import_size(const Call& call) { return scalar_of(sized::size(call[0])); }

NDArray import_reshape(const Call& call) {
  const NDArray& x = call[0];
  if (call.node.opset >= 5) check_rank(call[1], "the shape", 0, 1);
  Sizes shape = of_one_shape(call.sizes("shape", 1, 5));
  Sizes from = sized::shape(x);
  Sizes to = shape;
  bool keeps_empty_axis = false;
  for (size_t axis = 0; axis < shape.size() && !call.node.flag("allowzero"); ++axis) {
    if (shape[axis] != 0) continue;
    to[axis] = shape[axis] = sized::size(x, static_cast<int64_t>(axis));
    if (shape[axis] != 0) continue;
    from[axis] = to[axis] = 1;
    keeps_empty_axis = true;
  }
  // An empty axis that is kept has no say in the size of -1, as in ONNX Runtime.
  const auto rest = keeps_empty_axis ? std::ranges::find(shape, Size(-1)) : shape.end();
  if (rest != shape.end()) {
    to[rest - shape.begin()] = 1;
    const auto is_positive = [](const Size& size) { return size > 0; };
    if (std::ranges::all_of(to, is_positive) && product(from) % product(to) == 0)
      *rest = product(from) / product(to);
  }
  return sized::reshape(x, shape);
}

NDArray import_flatten(const Call& call) {
  const Sizes shape = sized::shape(call[0]);
  const int64_t stated = call.node.integer("axis", 1);
  const size_t axis = stated == std::ssize(shape) ? stated : axis_index(stated, shape.size());
  return sized::reshape(call[0], {product(part_of(shape, 0, axis)), product(part_of(shape, axis))});
}

NDArray import_squeeze(const Call& call) { return squeeze(call[0], call.integers("axes", 1, 13)); }

NDArray import_unsqueeze(const Call& call) {
  return unsqueeze(call[0], of_one_shape(call.integers("axes", 1, 13)));
}

NDArray import_expand(const Call& call) {
  const Sizes own = sized::shape(call[0]);
  check_rank(call[1], "the shape", 0, 1);
  Sizes shape = of_one_shape(call.sizes(1));
  while (shape.size() < own.size()) shape.insert(shape.begin(), 1);
  for (size_t axis = 0; axis < own.size(); ++axis) {
    Size& size = shape[shape.size() - own.size() + axis];
    if (size == 1) size = own[axis];
  }
  return sized::broadcast_to(call[0], shape);
}

NDArray import_constant_of_shape(const Call& call) {
  const NDArray value = call.node.tensor.defined() ? reshape(call.node.tensor, {}) : zeros({});
  check_rank(call[0], "the shape", 0, 1);
  return sized::broadcast_to(value, of_one_shape(call.sizes(0)));
}

constexpr Operator shapes_table[] = {
    {"ConstantOfShape", import_constant_of_shape, {.reads = {0}, .reads_as_sizes = {0}}},
    {"Expand", import_expand, {.reads = {1}, .reads_as_sizes = {1}}},
    {"Flatten", import_flatten},
    {"Identity",
     [](const Call& call) { return Items{call.item(0)}; },
     {.containers = Traits::Containers::as_first_input}},
    {"Reshape", import_reshape, {.reads = {1}, .reads_as_sizes = {1}}},
    {"Shape", import_shape, {.measures = {0}}},
    {"Size", import_size, {.measures = {0}}},
    {"Squeeze", import_squeeze, {.reads = {1}}},
    {"Transpose", [](const Call& call) { return transpose(call[0], call.node.integers("perm")); }},
    {"Unsqueeze", import_unsqueeze, {.reads = {1}}},
};

}  // namespace

std::span<const Operator> shape_operators() { return shapes_table; }

}  // namespace tenon::onnx
