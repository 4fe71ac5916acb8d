#include "ops/cumsum.hpp"

#include "ops/checks.hpp"
#include "runtime/dispatch/apply.hpp"
#include "tenon/ops/binary.hpp"
#include "tenon/ops/unary.hpp"

namespace tenon {
namespace {

Descs infer_totals(const Desc& x, int64_t axis) {
  require(x.dtype != DType::boolean, "x is bool; cast it to a dtype that can hold the totals");
  normalize_axis(axis, x.rank());
  return {Desc(x.shape, x.dtype)};
}

template <class T, class Op>
void run_totals(const Op& op, const Values& terms, const Values& totals) {
  const AxisSplit x = split_at(terms.shape, normalize_axis(op.axis, terms.rank()));
  for (int64_t line = 0; line < x.outer * x.inner; ++line) {
    auto total = static_cast<RunningTotal<T>>(Op::start);
    for (int64_t step = 0; step < x.size; ++step) {
      const int64_t at = op.options.reverse ? x.size - 1 - step : step;
      const int64_t position = (line / x.inner * x.size + at) * x.inner + line % x.inner;
      const auto before = total;
      total = Op::joined(total, static_cast<RunningTotal<T>>(terms.as<T>()[position]));
      totals.as<T>()[position] = static_cast<T>(op.options.exclusive ? before : total);
    }
  }
}

/// The options that total, for each term, the results that it went into.
CumsumOptions backwards(const CumsumOptions& options) {
  return {options.exclusive, !options.reverse};
}

}  // namespace

Descs Cumsum::infer(DescSpan in) const { return infer_totals(in[0], axis); }
Descs Cumprod::infer(DescSpan in) const { return infer_totals(in[0], axis); }

Descs LogCumSumExp::infer(DescSpan in) const {
  require_floating(in[0], "x");
  return infer_totals(in[0], axis);
}

void Cumsum::reference(Inputs in, Outputs out) const {
  with_wide_type(in[0], [&]<class T>() { run_totals<T>(*this, in[0], out[0]); });
}

void Cumprod::reference(Inputs in, Outputs out) const {
  with_wide_type(in[0], [&]<class T>() { run_totals<T>(*this, in[0], out[0]); });
}

void LogCumSumExp::reference(Inputs in, Outputs out) const {
  run_totals<double>(*this, in[0], out[0]);
}

Arrays Cumsum::gradient(const GradientArgs& args) const {
  return {cumsum(args.output_gradients[0], axis, backwards(options))};
}

// Of a line's zeros only the first matters, and the products without it are its slopes.
Arrays Cumprod::gradient(const GradientArgs& args) const {
  const NDArray& x = args.inputs[0];
  const auto weighted = [&](const NDArray& products) {
    return cumsum(args.output_gradients[0] * products, axis, backwards(options));
  };
  const NDArray is_zero = equal(x, 0);
  const NDArray zeros_before = cumsum(is_zero.astype(DType::i64), axis, {true, options.reverse});
  const NDArray is_first = logical_and(is_zero, equal(zeros_before, 0));
  return {where(is_first, weighted(cumprod(where(is_first, 1, x), axis, options)),
                weighted(args.outputs[0]) / where(is_zero, 1, x))};
}

// The sums of dy exp(x - y) are taken in logarithms, one for each sign of dy.
Arrays LogCumSumExp::gradient(const GradientArgs& args) const {
  const auto share = [&](const NDArray& dy) {
    const NDArray terms = where(less_equal(dy, 0), -HUGE_VAL, log(dy) - args.outputs[0]);
    return exp(args.inputs[0] + logcumsumexp(terms, axis, backwards(options)));
  };
  return {share(args.output_gradients[0]) - share(-args.output_gradients[0])};
}

NDArray cumsum(const NDArray& x, int64_t axis, const CumsumOptions& options, const Output& out) {
  return apply(Cumsum{axis, options}, {x}, out);
}

NDArray cumprod(const NDArray& x, int64_t axis, const CumsumOptions& options, const Output& out) {
  return apply(Cumprod{axis, options}, {x}, out);
}

NDArray logcumsumexp(const NDArray& x, int64_t axis, const CumsumOptions& options,
                     const Output& out) {
  return apply(LogCumSumExp{axis, options}, {x}, out);
}

}  // namespace tenon
