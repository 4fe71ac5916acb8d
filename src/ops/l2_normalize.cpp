#include "ops/l2_normalize.hpp"

#include <algorithm>
#include <cmath>

#include "ops/checks.hpp"
#include "runtime/dispatch/apply.hpp"
#include "tenon/ops/binary.hpp"
#include "tenon/ops/reduce.hpp"

namespace tenon {

Descs L2Normalize::infer(DescSpan in) const {
  require_floating(in[0], "x");
  normalize_axis(options.axis, in[0].rank());
  require(options.epsilon >= 0, "epsilon must be 0 or more, but is ", options.epsilon);
  return {Desc(in[0].shape, in[0].dtype)};
}

void L2Normalize::reference(Inputs in, Outputs out) const {
  const Values& x = in[0];
  const auto [outer, size, inner] = split_at(x.shape, normalize_axis(options.axis, x.rank()));
  for (int64_t slice = 0; slice < outer * inner; ++slice) {
    const int64_t first = slice / inner * size * inner + slice % inner;
    const int64_t end = first + size * inner;
    double squares = 0;
    for (int64_t i = first; i < end; i += inner) squares += x[i] * x[i];
    const double divisor = std::max(std::sqrt(squares), options.epsilon);
    for (int64_t i = first; i < end; i += inner) out[0][i] = x[i] / divisor;
  }
}

Arrays L2Normalize::gradient(const GradientArgs& args) const {
  const NDArray& y = args.outputs[0];
  const NDArray& dy = args.output_gradients[0];
  const ReduceOptions along{.axes = {options.axis}, .keep_dims = true};
  // x . y is the length where that exceeds epsilon, and needs no square, which could overflow.
  const NDArray length = sum(args.inputs[0] * y, along);
  const NDArray radial = where(greater(length, options.epsilon), sum(dy * y, along), 0);
  return {(dy - y * radial) / maximum(length, options.epsilon)};
}

NDArray l2_normalize(const NDArray& x, const L2NormalizeOptions& options, const Output& out) {
  return apply(L2Normalize{options}, {x}, out);
}

}  // namespace tenon
