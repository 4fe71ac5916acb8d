#include "ops/pool_geometry.hpp"

#include <algorithm>

#include "ops/checks.hpp"

namespace tenon {
namespace {

PoolGeometry of_input(const Shape& x) {
  require(x.size() >= 3 && x.size() <= 5, "x must be [N, C] and one to three spatial axes, but is ",
          x);
  validate_shape(x);
  require(!contains(x.slice(2), 0), "x ", x, " has an empty spatial axis");
  return {.batch = x[0], .channels = x[1], .input = x.slice(2)};
}

int64_t count_windows(const Window& window, size_t axis, int64_t size, bool ceil_mode) {
  const int64_t stride = window.stride[axis];
  const int64_t input_end = checked_add(size, window.padding[axis]);
  const int64_t padded = checked_add(input_end, window.padding_end[axis]);
  const int64_t room = checked_add(padded, ceil_mode ? stride - 1 : 0) - window.reach(axis);
  require(room >= 0, "the window spans ", window.reach(axis), " along spatial axis ", axis,
          ", but the padded input only ", padded);
  const int64_t last = room / stride;
  return ceil_mode && last * stride >= input_end ? last : last + 1;
}

}  // namespace

PoolGeometry PoolGeometry::sliding(const Shape& x, const PoolOptions& options) {
  PoolGeometry geometry = of_input(x);
  const Dims kernel = options.kernel.empty()
                          ? geometry.input
                          : per_axis(options.kernel, geometry.rank(), 1, 1, "kernel");
  const Window window = Window::make(kernel, options.stride.empty() ? kernel : options.stride,
                                     options.padding, options.padding_end, options.dilation);
  for (size_t axis = 0; axis < geometry.rank(); ++axis) {
    geometry.output.push_back(count_windows(window, axis, geometry.input[axis], options.ceil_mode));
  }
  geometry.window = window;
  geometry.count_padding = options.count_padding;
  return geometry;
}

PoolGeometry PoolGeometry::adaptive(const Shape& x, const Dims& size) {
  PoolGeometry geometry = of_input(x);
  geometry.output = per_axis(size, geometry.rank(), 1, 1, "size");
  Dims kernel;
  for (size_t axis = 0; axis < geometry.rank(); ++axis) {
    const int64_t from = geometry.input[axis];
    const int64_t to = geometry.output[axis];
    checked_multiply(from, to);
    if (from % to == 0) kernel.push_back(from / to);
  }
  if (kernel.size() == geometry.rank()) geometry.window = Window::make(kernel, kernel, {}, {}, {});
  return geometry;
}

PoolSpan PoolGeometry::span(size_t axis, int64_t at) const {
  const int64_t size = input[axis];
  if (!window) {
    const int64_t first = at * size / output[axis];
    const int64_t count = ceil_div((at + 1) * size, output[axis]) - first;
    return {first, count, count};
  }
  const int64_t start = window->position(axis, at, 0);
  const auto taps_before = [&](int64_t position) {
    const int64_t distance = std::max<int64_t>(position - start, 0);
    return std::min(window->kernel[axis], ceil_div(distance, window->dilation[axis]));
  };
  const int64_t count = taps_before(size) - taps_before(0);
  const int64_t divisor = count_padding ? taps_before(size + window->padding_end[axis]) : count;
  const int64_t first = count == 0 ? 0 : window->position(axis, at, taps_before(0));
  return {first, count, std::max<int64_t>(divisor, 1)};
}

int64_t PoolGeometry::taps() const {
  int64_t taps = 1;
  for (size_t axis = 0; axis < rank(); ++axis) {
    taps *= std::min(input[axis], window ? window->kernel[axis] : input[axis] / output[axis] + 2);
  }
  return taps;
}

}  // namespace tenon
