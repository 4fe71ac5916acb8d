#include "ops/lrn.hpp"

#include <algorithm>
#include <cmath>

#include "core/function_ref.hpp"
#include "ops/checks.hpp"
#include "runtime/dispatch/apply.hpp"

namespace tenon {
namespace {

void for_each_neighbour(const LrnOptions& options, const Values& x, int64_t position,
                        FunctionRef<void(int64_t)> visit) {
  const AxisSplit split = split_at(x.shape, 1);
  const LrnReach reach(options, split.size);
  const int64_t channel = position / split.inner % split.size;
  const int64_t last = std::min(reach.after, split.size - 1 - channel);
  for (int64_t step = -std::min(reach.before, channel); step <= last; ++step) {
    visit(position + step * split.inner);
  }
}

/// What is raised to the power -beta.
double base_at(const LrnOptions& options, const Values& x, int64_t position) {
  double squares = 0;
  for_each_neighbour(options, x, position, [&](int64_t other) { squares += x[other] * x[other]; });
  return options.k + options.alpha / static_cast<double>(options.size) * squares;
}

}  // namespace

LrnReach::LrnReach(const LrnOptions& options, int64_t channels)
    : before(std::min((options.size - 1) / 2, channels - 1)),
      after(std::min(options.size / 2, channels - 1)) {}

Descs Lrn::infer(DescSpan in) const {
  require_floating(in[0], "x");
  require_rank(in[0], "x", 2, max_rank);
  require(options.size >= 1, "size must be at least 1, but is ", options.size);
  return {Desc(in[0].shape, in[0].dtype)};
}

void Lrn::reference(Inputs in, Outputs out) const {
  for (int64_t i = 0; i < in[0].size; ++i) {
    out[0][i] = in[0][i] * std::pow(base_at(options, in[0], i), -options.beta);
  }
}

Arrays Lrn::gradient(const GradientArgs& args) const {
  return {lrn_backward(args.output_gradients[0], args.inputs[0], options)};
}

Rounding Lrn::rounding(Inputs /*in*/) const { return {static_cast<double>(options.size) + 2}; }

Descs LrnBackward::infer(DescSpan in) const {
  require_shape(in[0], "dy", in[1].shape);
  require_same_dtype(in[0], "dy", in[1], "x");
  return Lrn{options}.infer(in.subspan(1));
}

void LrnBackward::reference(Inputs in, Outputs out) const {
  const Values& x = in[1];
  const double slope = -2 * options.alpha * options.beta / static_cast<double>(options.size);
  for (int64_t i = 0; i < x.size; ++i) {
    const double base = base_at(options, x, i);
    const double direct = in[0][i] * std::pow(base, -options.beta);
    out[0][i] += direct;
    for_each_neighbour(options, x, i, [&](int64_t other) {
      out[0][other] += direct * x[i] / base * slope * x[other];
    });
  }
}

Rounding LrnBackward::rounding(Inputs in) const {
  return {2 * static_cast<double>(options.size) + 2, typical_magnitude(in[0])};
}

NDArray lrn(const NDArray& x, const LrnOptions& options, const Output& out) {
  return apply(Lrn{options}, {x}, out);
}

NDArray lrn_backward(const NDArray& dy, const NDArray& x, const LrnOptions& options,
                     const Output& out) {
  return apply(LrnBackward{options}, {dy, x}, out);
}

}  // namespace tenon
