#include "ops/pool.hpp"

#include <cmath>

#include "core/elements.hpp"
#include "ops/checks.hpp"
#include "ops/pool_windows.hpp"
#include "runtime/dispatch/apply.hpp"

namespace tenon {
namespace {

/// The position of the first maximum or the last NaN, as in PyTorch; -1 if there is no tap.
int64_t find_maximum(const Values& x, const Pooled& window) {
  int64_t best = -1;
  for (const int64_t tap : window.taps) {
    const bool wins = best < 0 || (x.is_real() ? x[tap] > x[best] || std::isnan(x[tap])
                                               : x.integer(tap) > x.integer(best));
    if (wins) best = tap;
  }
  return best;
}

int64_t lowest_integer(DType dtype) {
  return with_element_type(dtype,
                           []<class T>() { return convert<int64_t>(convert<T>(-HUGE_VAL)); });
}

void take_maxima(const PoolGeometry& geometry, const Values& x, Outputs out) {
  const Values& y = out[0];
  for_each_window(geometry, [&](const Pooled& window) {
    const int64_t best = find_maximum(x, window);
    if (best >= 0)
      y.copy(window.y, x, best);
    else if (y.is_real())
      y[window.y] = -HUGE_VAL;
    else
      y.integer(window.y) = lowest_integer(y.dtype);
    if (out.size() > 1) out[1].integer(window.y) = best < 0 ? -1 : best % geometry.input.product();
  });
}

void route_to_maxima(const PoolGeometry& geometry, Inputs in, const Values& dx) {
  for_each_window(geometry, [&](const Pooled& window) {
    const int64_t best = find_maximum(in[1], window);
    if (best >= 0) dx[best] += in[0][window.y];
  });
}

void take_means(const PoolGeometry& geometry, const Values& x, const Values& y) {
  for_each_window(geometry, [&](const Pooled& window) {
    for (const int64_t tap : window.taps) y[window.y] += x[tap] / window.divisor;
  });
}

void spread_evenly(const PoolGeometry& geometry, const Values& dy, const Values& dx) {
  for_each_window(geometry, [&](const Pooled& window) {
    for (const int64_t tap : window.taps) dx[tap] += dy[window.y] / window.divisor;
  });
}

Descs infer_maxima(const PoolGeometry& geometry, const Desc& x) {
  require(x.dtype != DType::boolean, "x must hold numbers, but is bool");
  require<Unsupported>(x.dtype != DType::u64, "x must not be u64");
  return {Desc(geometry.output_shape(), x.dtype)};
}

Descs infer_means(const PoolGeometry& geometry, const Desc& x) {
  require_floating(x, "x");
  return {Desc(geometry.output_shape(), x.dtype)};
}

Descs infer_backward(const PoolGeometry& geometry, DescSpan in) {
  require_floating(in[0], "dy");
  require_shape(in[0], "dy", geometry.output_shape());
  if (in.size() > 1) require_same_dtype(in[0], "dy", in[1], "x");
  return {Desc(geometry.input_shape(), in[0].dtype)};
}

Rounding rounding_of_means(const PoolGeometry& geometry, const Values& x) {
  return {static_cast<double>(geometry.taps()), typical_magnitude(x)};
}

/// An element of dx sums one term from each window that holds it.
Rounding rounding_of_backward(const PoolGeometry& geometry, const Values& dy) {
  double windows = 1;
  for (size_t axis = 0; axis < geometry.rank(); ++axis) {
    const std::optional<Window>& window = geometry.window;
    windows *= static_cast<double>(window ? ceil_div(window->reach(axis), window->stride[axis])
                                          : geometry.output[axis] / geometry.input[axis] + 2);
  }
  return Rounding::of_sum(windows, dy);
}

}  // namespace

Descs MaxPool::infer(DescSpan in) const { return infer_maxima(geometry(in), in[0]); }

void MaxPool::reference(Inputs in, Outputs out) const {
  take_maxima(PoolGeometry::sliding(in[0].shape, options), in[0], out);
}

Arrays MaxPool::gradient(const GradientArgs& args) const {
  return {max_pool_backward(args.output_gradients[0], args.inputs[0], options)};
}

Descs MaxPoolWithIndices::infer(DescSpan in) const {
  const Desc y = MaxPool{options}.infer(in)[0];
  return {y, y.with(DType::i64)};
}

void MaxPoolWithIndices::reference(Inputs in, Outputs out) const {
  MaxPool{options}.reference(in, out);
}

Arrays MaxPoolWithIndices::gradient(const GradientArgs& args) const {
  return MaxPool{options}.gradient(args);
}

Descs MaxPoolBackward::infer(DescSpan in) const { return infer_backward(geometry(in), in); }

void MaxPoolBackward::reference(Inputs in, Outputs out) const {
  route_to_maxima(PoolGeometry::sliding(in[1].shape, options), in, out[0]);
}

Rounding MaxPoolBackward::rounding(Inputs in) const {
  return rounding_of_backward(PoolGeometry::sliding(in[1].shape, options), in[0]);
}

Descs AvgPool::infer(DescSpan in) const { return infer_means(geometry(in), in[0]); }

void AvgPool::reference(Inputs in, Outputs out) const {
  take_means(PoolGeometry::sliding(in[0].shape, options), in[0], out[0]);
}

Arrays AvgPool::gradient(const GradientArgs& args) const {
  return {avg_pool_backward(args.output_gradients[0], args.input_descs[0].shape, options)};
}

Rounding AvgPool::rounding(Inputs in) const {
  return rounding_of_means(PoolGeometry::sliding(in[0].shape, options), in[0]);
}

Descs AvgPoolBackward::infer(DescSpan in) const { return infer_backward(geometry(in), in); }

void AvgPoolBackward::reference(Inputs in, Outputs out) const {
  spread_evenly(PoolGeometry::sliding(x_shape, options), in[0], out[0]);
}

Rounding AvgPoolBackward::rounding(Inputs in) const {
  return rounding_of_backward(PoolGeometry::sliding(x_shape, options), in[0]);
}

Descs AdaptiveMaxPool::infer(DescSpan in) const { return infer_maxima(geometry(in), in[0]); }

void AdaptiveMaxPool::reference(Inputs in, Outputs out) const {
  take_maxima(PoolGeometry::adaptive(in[0].shape, size), in[0], out);
}

Arrays AdaptiveMaxPool::gradient(const GradientArgs& args) const {
  return {adaptive_max_pool_backward(args.output_gradients[0], args.inputs[0])};
}

Descs AdaptiveMaxPoolBackward::infer(DescSpan in) const { return infer_backward(geometry(in), in); }

void AdaptiveMaxPoolBackward::reference(Inputs in, Outputs out) const {
  route_to_maxima(PoolGeometry::adaptive(in[1].shape, in[0].shape.slice(2)), in, out[0]);
}

Rounding AdaptiveMaxPoolBackward::rounding(Inputs in) const {
  return rounding_of_backward(PoolGeometry::adaptive(in[1].shape, in[0].shape.slice(2)), in[0]);
}

Descs AdaptiveAvgPool::infer(DescSpan in) const { return infer_means(geometry(in), in[0]); }

void AdaptiveAvgPool::reference(Inputs in, Outputs out) const {
  take_means(PoolGeometry::adaptive(in[0].shape, size), in[0], out[0]);
}

Arrays AdaptiveAvgPool::gradient(const GradientArgs& args) const {
  return {adaptive_avg_pool_backward(args.output_gradients[0], args.input_descs[0].shape)};
}

Rounding AdaptiveAvgPool::rounding(Inputs in) const {
  return rounding_of_means(PoolGeometry::adaptive(in[0].shape, size), in[0]);
}

Descs AdaptiveAvgPoolBackward::infer(DescSpan in) const { return infer_backward(geometry(in), in); }

void AdaptiveAvgPoolBackward::reference(Inputs in, Outputs out) const {
  spread_evenly(PoolGeometry::adaptive(x_shape, in[0].shape.slice(2)), in[0], out[0]);
}

Rounding AdaptiveAvgPoolBackward::rounding(Inputs in) const {
  return rounding_of_backward(PoolGeometry::adaptive(x_shape, in[0].shape.slice(2)), in[0]);
}

NDArray max_pool(const NDArray& x, const PoolOptions& options, const Output& out) {
  return apply(MaxPool{options}, {x}, out);
}

MaxPoolResult max_pool_with_indices(const NDArray& x, const PoolOptions& options,
                                    const Output& out) {
  const Arrays results = apply_all(MaxPoolWithIndices{options}, {x}, {out});
  return {results[0], results[1]};
}

NDArray avg_pool(const NDArray& x, const PoolOptions& options, const Output& out) {
  return apply(AvgPool{options}, {x}, out);
}

NDArray global_max_pool(const NDArray& x, const Output& out) {
  return adaptive_max_pool(x, {}, out);
}

NDArray global_avg_pool(const NDArray& x, const Output& out) {
  return adaptive_avg_pool(x, {}, out);
}

NDArray adaptive_max_pool(const NDArray& x, const Dims& size, const Output& out) {
  return apply(AdaptiveMaxPool{size}, {x}, out);
}

NDArray adaptive_avg_pool(const NDArray& x, const Dims& size, const Output& out) {
  return apply(AdaptiveAvgPool{size}, {x}, out);
}

NDArray max_pool_backward(const NDArray& dy, const NDArray& x, const PoolOptions& options,
                          const Output& out) {
  return apply(MaxPoolBackward{options}, {dy, x}, out);
}

NDArray avg_pool_backward(const NDArray& dy, const Shape& x_shape, const PoolOptions& options,
                          const Output& out) {
  return apply(AvgPoolBackward{options, x_shape}, {dy}, out);
}

NDArray adaptive_max_pool_backward(const NDArray& dy, const NDArray& x, const Output& out) {
  return apply(AdaptiveMaxPoolBackward{}, {dy, x}, out);
}

NDArray adaptive_avg_pool_backward(const NDArray& dy, const Shape& x_shape, const Output& out) {
  return apply(AdaptiveAvgPoolBackward{x_shape}, {dy}, out);
}

}  // namespace tenon
