// Operators that make an array from a few numbers.

#include <algorithm>
#include <cmath>
#include <numbers>

#include "onnx/limits.hpp"
#include "onnx/operators/tables.hpp"
#include "tenon/compile.hpp"
#include "tenon/creation.hpp"
#include "tenon/ops/binary.hpp"
#include "tenon/ops/concat.hpp"
#include "tenon/ops/linear.hpp"
#include "tenon/ops/unary.hpp"
#include "tenon/ops/views.hpp"

namespace tenon::onnx {
namespace {

constexpr TypeChoice eye_type{"dtype"};
constexpr TypeChoice window_type{"output_datatype"};
constexpr TypeChoice range_stash_type{"stash_type", is_floating};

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

NDArray counted(const Size& count) {
  if (count > static_cast<int64_t>(max_generated_elements)) check_generated(HUGE_VAL);
  return sized::arange(count);
}

// One whose start or limit follows from open sizes. Others are constants.
NDArray open_range(const Call& call) {
  const DType dtype = call[0].dtype();
  if (is_floating(dtype)) {
    const auto wide = [&](size_t input) { return reshape(call[input], {}).astype(DType::f64); };
    const NDArray steps = (wide(1) - wide(0)) / wide(2);
    if (logical_or(is_nan(steps), is_inf(steps)).item<bool>())
      fail({"its start, limit and delta must be finite"});
    const NDArray positions = counted(sized::from_array(ceil(steps))[0]).astype(DType::f64);
    return (positions * wide(2) + wide(0)).astype(dtype);
  }
  const Size start = call.size(0);
  const Size limit = call.size(1);
  const Size delta = call.size(2);
  constexpr int64_t far = int64_t{1} << 60;
  if (std::ranges::any_of(Sizes{start, limit, delta},
                          [](const Size& x) { return x > far || x < -far; }))
    return integer_range(start.value(), limit.value(), delta.value()).astype(dtype);
  const Size distance = delta > 0 ? limit - start : start - limit;
  NDArray values = counted(distance > 0 ? (distance - 1) / (delta > 0 ? delta : -delta) + 1 : 0);
  if (delta != 1) values = values * scalar_of(delta);
  return (start.is_open() || start != 0 ? values + scalar_of(start) : values).astype(dtype);
}

NDArray import_range(const Call& call) {
  const DType dtype = call[0].dtype();
  if (equal(call[2], 0).item<bool>()) fail({"its delta must not be 0"});
  if (std::ranges::any_of(call.inputs(), is_traced)) return open_range(call);
  if (!is_floating(dtype)) {
    return integer_range(call[0].item<int64_t>(), call[1].item<int64_t>(), call[2].item<int64_t>())
        .astype(dtype);
  }
  const auto start = call[0].item<double>();
  const auto delta = call[2].item<double>();
  const double steps = (call[1].item<double>() - start) / delta;
  if (!std::isfinite(steps)) fail({"its start, limit and delta must be finite"});
  const double count = std::max(std::ceil(steps), 0.0);
  check_generated(count);
  return (arange(0, count, 1, DType::f64) * delta + start).astype(dtype);
}

NDArray import_eye_like(const Call& call) {
  const NDArray& x = call[0];
  check_rank(x, "the input", 2, 2);
  if (sized::size(x) > static_cast<int64_t>(max_generated_elements)) check_generated(HUGE_VAL);
  const NDArray ahead = positions_of(x, 1) - unsqueeze(positions_of(x, 0), {1});
  return equal(ahead, scalar_of(call.node.integer("k", 0)))
      .astype(eye_type.of(call.node).value_or(x.dtype()));
}

// a - b cos(t) + c cos(2 t) over one period. A symmetric window of one point is its peak.
NDArray cosine_window(const Call& call, double a, double b, double c) {
  const auto size = call[0].item<double>();
  if (size < 0) fail({"its size must not be negative"});
  check_generated(size);
  const DType dtype = window_type.of(call.node).value_or(DType::f32);
  const double period = call.node.flag("periodic", true) ? size : size - 1;
  if (period <= 0) return full({static_cast<int64_t>(size)}, a + b + c, dtype);
  const NDArray angles = arange(0, size, 1, DType::f64) * (2 * std::numbers::pi / period);
  return (a - b * cos(angles) + c * cos(2 * angles)).astype(dtype);
}

NDArray import_hamming_window(const Call& call) {
  const NodeAttributes& node = call.node;
  if (node.opset < 29) return cosine_window(call, 25.0 / 46, 21.0 / 46, 0);
  return cosine_window(call, node.real("alpha", 0.54F), node.real("beta", 0.46F), 0);
}

// The centres of `count` cells from -1 to 1. A single one is 0 even with aligned corners, as in
// PyTorch.
NDArray grid_line(int64_t count, bool aligns_corners) {
  const auto cells = static_cast<double>(count);
  const NDArray doubled = arange(0, cells, 1, DType::f64) * 2 - (cells - 1);
  return doubled / std::max(aligns_corners ? cells - 1 : cells, 1.0);
}

NDArray import_affine_grid(const Call& call) {
  const NDArray& theta = call[0];
  const std::vector<int64_t> size = call.integers(1);
  const int64_t axes = std::ssize(size) - 2;
  if (axes != 2 && axes != 3) fail({"its size has ", size.size(), " values, but needs 4 or 5"});
  if (std::ranges::min(size) < 0) fail({"its size ", Shape(size), " must not be negative"});
  if (const Shape wanted{size[0], axes, axes + 1}; theta.shape() != wanted) {
    fail({"the size ", Shape(size), " needs a theta ", wanted, ", but it is ", theta.shape()});
  }
  const Shape cells = Shape(size).slice(2);
  double elements = 1;
  for (const int64_t count : cells) elements *= static_cast<double>(std::max<int64_t>(count, 1));
  check_generated(elements);
  // A point is (x, y, 1) or (x, y, z, 1), where x runs along the last axis.
  Arrays coordinates;
  for (int64_t axis = axes - 1; axis >= 0; --axis) {
    const NDArray line =
        grid_line(cells[axis], call.node.flag("align_corners")).astype(theta.dtype());
    const Shape upright = Shape{cells[axis]}.joined(Dims::filled(axes - 1 - axis, 1));
    coordinates.push_back(broadcast_to(reshape(line, upright), cells));
  }
  coordinates.push_back(ones(cells, theta.dtype()));
  const NDArray points = reshape(stack(coordinates, axes), {1, cells.product(), axes + 1});
  return reshape(matmul(points, swap_axes(theta, 1, 2)),
                 Shape{size[0]}.joined(cells).joined({axes}));
}

constexpr Traits of_window = {.reads = {0}, .refusal = refuse_others<window_type>};

constexpr Operator generators_table[] = {
    {"AffineGrid", rounded_once<import_affine_grid>, {.reads = {1}}},
    {"BlackmanWindow", [](const Call& call) { return cosine_window(call, 0.42, 0.5, 0.08); },
     of_window},
    {"EyeLike", import_eye_like, {.measures = {0}, .refusal = refuse_others<eye_type>}},
    {"HammingWindow", import_hamming_window, of_window},
    {"HannWindow", [](const Call& call) { return cosine_window(call, 0.5, 0.5, 0); }, of_window},
    {"Range", import_range, {.reads = {0, 1, 2}, .refusal = refuse_others<range_stash_type>}},
};

}  // namespace

std::span<const Operator> generator_operators() { return generators_table; }

}  // namespace tenon::onnx
