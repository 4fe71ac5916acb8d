#include "ops/softmax.hpp"

#include <algorithm>
#include <cmath>

#include "core/function_ref.hpp"
#include "ops/checks.hpp"
#include "runtime/dispatch/apply.hpp"
#include "tenon/ops/softmax.hpp"

namespace tenon {
namespace {

using Positions = const std::vector<int64_t>&;

AxisSplit split_along(const Shape& shape, int64_t axis) {
  return split_at(shape, normalize_axis(axis, shape.size()));
}

void for_each_slice(const Shape& shape, int64_t axis, FunctionRef<void(Positions)> visit) {
  if (shape.product() == 0) return;
  const auto [outer, size, inner] = split_along(shape, axis);
  std::vector<int64_t> slice(size);
  for (int64_t start = 0; start < outer * inner; ++start) {
    for (int64_t i = 0; i < size; ++i)
      slice[i] = (start / inner * size + i) * inner + start % inner;
    visit(slice);
  }
}

}  // namespace

template <bool Logarithm>
Descs SoftmaxOf<Logarithm>::infer(DescSpan in) const {
  require_floating(in[0], "x");
  normalize_axis(axis, in[0].rank());
  return {Desc(in[0].shape, in[0].dtype)};
}

template <bool Logarithm>
void SoftmaxOf<Logarithm>::reference(Inputs in, Outputs out) const {
  const Values& x = in[0];
  for_each_slice(x.shape, axis, [&](Positions slice) {
    double largest = -HUGE_VAL;
    for (const int64_t i : slice) largest = std::max(largest, x[i]);
    // The largest element's term of 1 is kept apart, since it would round a small rest away.
    double ones = 0;
    double rest = 0;
    for (const int64_t i : slice) (x[i] - largest == 0 ? ones : rest) += std::exp(x[i] - largest);
    for (const int64_t i : slice) {
      const double shifted = x[i] - largest;
      out[0][i] =
          Logarithm ? shifted - std::log1p(ones - 1 + rest) : std::exp(shifted) / (ones + rest);
    }
  });
}

template <bool Logarithm>
Arrays SoftmaxOf<Logarithm>::gradient(const GradientArgs& args) const {
  return {apply(SoftmaxBackwardOf<Logarithm>{axis}, {args.output_gradients[0], args.outputs[0]})};
}

template <bool Logarithm>
Rounding SoftmaxOf<Logarithm>::rounding(Inputs in) const {
  return {static_cast<double>(split_along(in[0].shape, axis).size), Logarithm ? 1.0 : 0.0};
}

template <bool Logarithm>
Descs SoftmaxBackwardOf<Logarithm>::infer(DescSpan in) const {
  require_floating(in[0], "dy");
  require_same_dtype(in[0], "dy", in[1], "y");
  require_shape(in[0], "dy", in[1].shape);
  normalize_axis(axis, in[0].rank());
  return {Desc(in[0].shape, in[0].dtype)};
}

template <bool Logarithm>
void SoftmaxBackwardOf<Logarithm>::reference(Inputs in, Outputs out) const {
  const Values& dy = in[0];
  const Values& y = in[1];
  for_each_slice(y.shape, axis, [&](Positions slice) {
    double total = 0;
    for (const int64_t i : slice) total += Logarithm ? dy[i] : dy[i] * y[i];
    for (const int64_t i : slice) {
      out[0][i] = Logarithm ? dy[i] - std::exp(y[i]) * total : y[i] * (dy[i] - total);
    }
  });
}

template <bool Logarithm>
Rounding SoftmaxBackwardOf<Logarithm>::rounding(Inputs in) const {
  const auto terms = static_cast<double>(split_along(in[0].shape, axis).size);
  if (Logarithm) return Rounding::of_sum(terms, in[0]);
  return {terms, largest_magnitude(in[0]) * largest_magnitude(in[1])};
}

template struct SoftmaxOf<false>;
template struct SoftmaxOf<true>;
template struct SoftmaxBackwardOf<false>;
template struct SoftmaxBackwardOf<true>;

NDArray softmax(const NDArray& x, int64_t axis, const Output& out) {
  return apply(Softmax{axis}, {x}, out);
}

NDArray log_softmax(const NDArray& x, int64_t axis, const Output& out) {
  return apply(LogSoftmax{axis}, {x}, out);
}

NDArray softmax_backward(const NDArray& dy, const NDArray& y, int64_t axis, const Output& out) {
  return apply(SoftmaxBackward{axis}, {dy, y}, out);
}

NDArray log_softmax_backward(const NDArray& dy, const NDArray& y, int64_t axis, const Output& out) {
  return apply(LogSoftmaxBackward{axis}, {dy, y}, out);
}

}  // namespace tenon
