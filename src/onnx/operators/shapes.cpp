#include <algorithm>

#include "onnx/operators/tables.hpp"
#include "tenon/creation.hpp"
#include "tenon/ops/views.hpp"

namespace tenon::onnx {
namespace {

Shape shape_from(const std::vector<int64_t>& sizes) {
  if (sizes.size() > max_rank) fail<Unsupported>({"Tenon has no rank above ", max_rank});
  return sizes;
}

NDArray import_shape(const Call& call) {
  const Shape& shape = call[0].shape();
  const int64_t rank = std::ssize(shape);
  const auto bound = [&](std::string_view name, int64_t fallback) {
    const int64_t axis = call.node.integer(name, fallback);
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const int64_t start = bound("start", 0);
  const int64_t end = std::max(start, bound("end", rank));
  return from_vector(std::vector<int64_t>(shape.begin() + start, shape.begin() + end));
}

NDArray import_size(const Call& call) { return from_vector<int64_t>({call[0].size()}, {}); }

NDArray import_reshape(const Call& call) {
  const NDArray& x = call[0];
  if (call.node.opset >= 5) check_rank(call[1], "the shape", 0, 1);
  Shape shape = shape_from(call.integers("shape", 1, 5));
  Shape from = x.shape();
  Shape to = shape;
  for (size_t axis = 0; axis < shape.size() && !call.node.flag("allowzero"); ++axis) {
    if (shape[axis] != 0) continue;
    shape[axis] = x.size(axis);
    from[axis] = to[axis] = std::max<int64_t>(shape[axis], 1);
  }
  // An empty axis that is kept has no say in the size of -1, as in ONNX Runtime.
  if (const auto open = std::ranges::find(shape, -1); open != shape.end() && from != x.shape()) {
    to[open - shape.begin()] = 1;
    if (std::ranges::min(to) > 0 && from.product() % to.product() == 0) {
      *open = from.product() / to.product();
    }
  }
  return reshape(x, shape);
}

NDArray import_flatten(const Call& call) {
  const Shape& shape = call[0].shape();
  const int64_t stated = call.node.integer("axis", 1);
  const size_t axis = stated == std::ssize(shape) ? stated : axis_index(stated, shape.size());
  return reshape(call[0], {shape.slice(0, axis).product(), shape.slice(axis).product()});
}

NDArray import_squeeze(const Call& call) { return squeeze(call[0], call.integers("axes", 1, 13)); }

NDArray import_unsqueeze(const Call& call) {
  return unsqueeze(call[0], shape_from(call.integers("axes", 1, 13)));
}

NDArray import_expand(const Call& call) {
  const Shape& own = call[0].shape();
  check_rank(call[1], "the shape", 0, 1);
  Shape shape = shape_from(call.integers(1));
  while (shape.size() < own.size()) shape.insert(0, 1);
  for (size_t axis = 0; axis < own.size(); ++axis) {
    int64_t& size = shape[shape.size() - own.size() + axis];
    if (size == 1) size = own[axis];
  }
  return broadcast_to(call[0], shape);
}

NDArray import_constant_of_shape(const Call& call) {
  const NDArray value = call.node.tensor.defined() ? reshape(call.node.tensor, {}) : zeros({});
  check_rank(call[0], "the shape", 0, 1);
  return broadcast_to(value, shape_from(call.integers(0)));
}

constexpr Operator shapes_table[] = {
    {"ConstantOfShape", import_constant_of_shape, {.reads = {0}}},
    {"Expand", import_expand, {.reads = {1}}},
    {"Flatten", import_flatten},
    {"Identity", [](const Call& call) { return call[0]; }},
    {"Reshape", import_reshape, {.reads = {1}}},
    {"Shape", import_shape, {.measures = {0}}},
    {"Size", import_size, {.measures = {0}}},
    {"Squeeze", import_squeeze, {.reads = {1}}},
    {"Transpose", [](const Call& call) { return transpose(call[0], call.node.integers("perm")); }},
    {"Unsqueeze", import_unsqueeze, {.reads = {1}}},
};

}  // namespace

std::span<const Operator> shape_operators() { return shapes_table; }

}  // namespace tenon::onnx
