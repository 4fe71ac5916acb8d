#include <algorithm>
#include <cmath>

#include "onnx/element_types.hpp"
#include "onnx/limits.hpp"
#include "onnx/operators/tables.hpp"
#include "tenon/creation.hpp"
#include "tenon/ops/binary.hpp"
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
  for (size_t axis = 0; axis < shape.size() && !call.node.flag("allowzero"); ++axis) {
    if (shape[axis] == 0) shape[axis] = x.size(axis);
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

void check_generated(double elements) {
  if (elements <= max_generated_elements) return;
  fail<Unsupported>({"it would make more than ", max_generated_elements, " elements"});
}

NDArray integer_range(int64_t start, int64_t limit, int64_t delta) {
  // Unsigned, because the distance between two i64 need not be one.
  const uint64_t first = start;
  const uint64_t step = delta;
  const bool is_empty = delta > 0 ? limit <= start : limit >= start;
  const uint64_t distance = delta > 0 ? limit - first : first - limit;
  const uint64_t count =
      is_empty || delta == 0 ? 0 : (distance - 1) / (delta > 0 ? step : -step) + 1;
  check_generated(static_cast<double>(count));
  std::vector<int64_t> values(count);
  for (size_t index = 0; index < count; ++index) {
    values[index] = static_cast<int64_t>(first + index * step);
  }
  return from_vector(values);
}

NDArray import_range(const Call& call) {
  const DType dtype = call[0].dtype();
  const auto delta = call[2].item<double>();
  if (delta == 0) fail({"its delta must not be 0"});
  if (!is_floating(dtype)) {
    return integer_range(call[0].item<int64_t>(), call[1].item<int64_t>(), call[2].item<int64_t>())
        .astype(dtype);
  }
  const auto start = call[0].item<double>();
  const double steps = (call[1].item<double>() - start) / delta;
  if (!std::isfinite(steps)) fail({"its start, limit and delta must be finite"});
  const double count = std::max(std::ceil(steps), 0.0);
  check_generated(count);
  return (arange(0, count, 1, DType::f64) * delta + start).astype(dtype);
}

NDArray import_eye_like(const Call& call) {
  const NDArray& x = call[0];
  check_rank(x, "the input", 2, 2);
  check_generated(static_cast<double>(x.size()));
  const int64_t diagonal = std::clamp(call.node.integer("k", 0), -x.size(0), x.size(1));
  const NDArray rows = unsqueeze(integer_range(diagonal, diagonal + x.size(0), 1), {1});
  return equal(rows, integer_range(0, x.size(1), 1))
      .astype(to_dtype(call.node.integer("dtype", element_type(x.dtype()))));
}

constexpr Operator table[] = {
    {"ConstantOfShape", import_constant_of_shape, {.reads = {0}}},
    {"Expand", import_expand, {.reads = {1}}},
    {"EyeLike", import_eye_like, {.measures = {0}}},
    {"Flatten", import_flatten},
    {"Identity", [](const Call& call) { return call[0]; }},
    {"Range", import_range, {.reads = {0, 1, 2}}},
    {"Reshape", import_reshape, {.reads = {1}}},
    {"Shape", import_shape, {.measures = {0}}},
    {"Size", import_size, {.measures = {0}}},
    {"Squeeze", import_squeeze, {.reads = {1}}},
    {"Transpose", [](const Call& call) { return transpose(call[0], call.node.integers("perm")); }},
    {"Unsqueeze", import_unsqueeze, {.reads = {1}}},
};

}  // namespace

std::span<const Operator> shape_operators() { return table; }

}  // namespace tenon::onnx
