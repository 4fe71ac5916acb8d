#include "tenon/ops/statistics.hpp"

#include <cmath>

#include "functions/helpers.hpp"
#include "ops/operands.hpp"
#include "ops/reduce.hpp"
#include "runtime/dispatch/recording.hpp"
#include "tenon/ops/activations.hpp"
#include "tenon/ops/linalg.hpp"
#include "tenon/ops/unary.hpp"

namespace tenon {
namespace {

/// x ^ p for an x that is not negative, with the gradient 0 at 0.
NDArray power_flat_at_zero(const NDArray& x, double p) {
  const auto raise = [&](const NDArray& base) { return p == 0.5 ? sqrt(base) : pow(base, p); };
  if (!may_need_gradient(x)) return raise(x);
  const NDArray is_zero = x == 0;
  return where(is_zero, std::pow(0.0, p), raise(where(is_zero, 1, x)));
}

NDArray wide_variance(const NDArray& given, const VarianceOptions& options) {
  require(std::isfinite(options.correction), "correction must be finite, but is ",
          options.correction);
  const NDArray x = at_least_f32(given);
  const NDArray count =
      reshape(sized::to_array({sized::product(sizes_along(x, reduced_axes(x, options.axes)))}), {});
  const NDArray apart = x - mean(x, {options.axes, true});
  const NDArray squares = square(apart, apart.requires_grad() ? Request::write : Request::in_place);
  return sum(squares, {options.axes, options.keep_dims}) /
         relu(count.astype(x.dtype()) - options.correction);
}

NDArray norm_of(const NDArray& x, const NormOptions& options) {
  const ReduceOptions along{options.axes, options.keep_dims};
  const double p = options.p;
  require(!std::isnan(p), "p must not be NaN");
  require(is_floating(x.dtype()), "x must be floating, but is ", x.dtype());
  if (p == 2) return apply(L2Norm{along}, {x});
  if (p == 1) return apply(L1Norm{along}, {x});
  if (p == 0) return count_nonzero(x, along).astype(x.dtype());
  if (p == HUGE_VAL) return relu(max(abs(x), along));  // That of no elements is 0.
  if (p == -HUGE_VAL) return min(abs(x), along);
  return power_flat_at_zero(sum(power_flat_at_zero(abs(at_least_f32(x)), p), along), 1 / p)
      .astype(x.dtype());
}

}  // namespace

NDArray var(const NDArray& x, const VarianceOptions& options) {
  return under_name("var", [&] { return wide_variance(x, options).astype(x.dtype()); });
}

NDArray std(const NDArray& x, const VarianceOptions& options) {
  return under_name(
      "std", [&] { return power_flat_at_zero(wide_variance(x, options), 0.5).astype(x.dtype()); });
}

NDArray norm(const NDArray& x, const NormOptions& options) {
  return under_name("norm", [&] { return norm_of(x, options); });
}

NDArray matrix_norm(const NDArray& x, MatrixNorm kind) {
  return under_name("matrix_norm", [&] {
    if (x.rank() < 2) fail("x must have matrices, but is ", x.shape());
    if (kind == MatrixNorm::frobenius) return norm_of(x, {.axes = {-2, -1}});
    const NDArray wide = at_least_f32(x);
    const NDArray parts = kind == MatrixNorm::column_sums ? sum(abs(wide), -2)
                          : kind == MatrixNorm::row_sums  ? sum(abs(wide), -1)
                                                          : svdvals(wide);
    return norm_of(parts, {kind == MatrixNorm::nuclear ? 1 : HUGE_VAL, {-1}}).astype(x.dtype());
  });
}

NDArray count_nonzero(const NDArray& x, const ReduceOptions& options) {
  return under_name("count_nonzero", [&] { return sum(x.astype(DType::boolean), options); });
}

NDArray isclose(const Operand& a, const Operand& b, const CloseOptions& options) {
  return under_name("isclose", [&] {
    require(options.rtol >= 0 && options.atol >= 0, "rtol and atol must be 0 or more, but are ",
            options.rtol, " and ", options.atol);
    const NDArray are_equal = a == b;
    const auto wide = [](const NDArray& x) {
      return is_floating(x.dtype()) ? at_least_f32(x.detach()) : x.astype(DType::f64);
    };
    const NDArray first = wide(detail::Operands::array_of(a, b));
    const NDArray second = wide(detail::Operands::array_of(b, a));
    const NDArray apart = abs(first - second);
    const NDArray are_close =
        are_equal || (isfinite(apart) && apart <= abs(second) * options.rtol + options.atol);
    return options.equal_nan ? are_close || (is_nan(first) && is_nan(second)) : are_close;
  });
}

bool allclose(const Operand& a, const Operand& b, const CloseOptions& options) {
  return under_name("allclose", [&] { return all(isclose(a, b, options)).item<bool>(); });
}

}  // namespace tenon
