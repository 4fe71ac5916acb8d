#include "ops/dft.hpp"

#include <numbers>

#include "ops/checks.hpp"
#include "runtime/dispatch/apply.hpp"
#include "tenon/creation.hpp"
#include "tenon/ops/binary.hpp"
#include "tenon/ops/pad.hpp"

namespace tenon {

DftGeometry::DftGeometry(const Shape& x, const DftOptions& options)
    : axis(normalize_axis(options.axis, x.size())),
      outer(x.slice(0, axis).product()),
      given(x[axis]),
      given_parts(x.back()),
      is_mirrored(options.onesided && options.inverse) {
  require(axis + 1 < x.size(), "the last axis of x ", x,
          " holds the parts of a number, and cannot be transformed");
  require(given_parts == 1 || given_parts == 2, "the last axis of x ", x, " must have size 1 or 2");
  require(!options.onesided || given_parts == (is_mirrored ? 2 : 1), "a one-sided ",
          is_mirrored ? "inverse needs a complex" : "transform needs a real", " x, but x is ", x);
  inner = x.slice(axis + 1, x.size() - 1).product();
  length = options.length != 0 ? options.length
           : is_mirrored       ? checked_multiply(given - 1, 2)
                               : given;
  require(length > 0, "the length must be positive, but is ", length);
  used = std::min(given, is_mirrored ? length / 2 + 1 : length);
  results = options.onesided && !is_mirrored ? length / 2 + 1 : length;
  result_parts = is_mirrored ? 1 : 2;
}

std::complex<double> root_of_unity(int64_t k, int64_t n) {
  constexpr std::complex<double> quarters[] = {{1, 0}, {0, -1}, {-1, 0}, {0, 1}};
  const double rest = static_cast<double>(4 * k % n) / static_cast<double>(n);
  return quarters[4 * k / n % 4] * std::polar(1.0, -std::numbers::pi / 2 * rest);
}

Descs Dft::infer(DescSpan in) const {
  require_floating(in[0], "x");
  require_rank(in[0], "x", 2, max_rank);
  const DftGeometry g(in[0].shape, options);
  Shape y = in[0].shape;
  y[g.axis] = g.results;
  y.back() = g.result_parts;
  return {Desc(y, in[0].dtype)};
}

void Dft::reference(Inputs in, Outputs out) const {
  const DftGeometry g(in[0].shape, options);
  std::vector<std::complex<double>> roots;
  for (int64_t k = 0; k < g.length; ++k)
    roots.push_back(root_of_unity(options.inverse ? g.length - k : k, g.length));
  for (int64_t result = 0; result < g.outer * g.results * g.inner; ++result) {
    const int64_t k = result / g.inner % g.results;
    const int64_t first = result / g.inner / g.results * g.given * g.inner + result % g.inner;
    std::complex<double> sum;
    for (int64_t j = 0; j < g.used; ++j) {
      const double* const x = &in[0][(first + j * g.inner) * g.given_parts];
      const double copies = g.is_mirrored && 2 * j % g.length != 0 ? 2 : 1;
      sum += copies * roots[j * k % g.length] * std::complex(x[0], g.given_parts == 2 ? x[1] : 0);
    }
    if (options.inverse) sum /= static_cast<double>(g.length);
    out[0][result * g.result_parts] = sum.real();
    if (g.result_parts == 2) out[0][2 * result + 1] = sum.imag();
  }
}

// The transform is linear, and its adjoint is the one in the other direction, scaled.
Arrays Dft::gradient(const GradientArgs& args) const {
  const Shape& x = args.input_descs[0].shape;
  const DftGeometry g(x, options);
  const auto length = static_cast<double>(g.length);
  const NDArray back =
      dft(args.output_gradients[0], {options.axis, g.length, !options.inverse, g.is_mirrored});
  std::vector<double> gains(back.shape()[g.axis], options.inverse ? 1 / length : length);
  for (int64_t k = 1; g.is_mirrored && 2 * k < g.length; ++k) gains[k] *= 2;
  const Shape upright = Shape{std::ssize(gains)}.joined(Dims::filled(x.size() - 1 - g.axis, 1));
  Dims missing = x;
  for (size_t axis = 0; axis < x.size(); ++axis) missing[axis] -= back.shape()[axis];
  return {pad(back * from_vector(gains, upright).astype(back.dtype()),
              {Dims::filled(x.size(), 0), missing})};
}

Rounding Dft::rounding(Inputs in) const {
  const auto length = static_cast<double>(DftGeometry(in[0].shape, options).length);
  Rounding allowed = Rounding::of_sum(2 * length, in[0]);
  if (options.inverse) allowed.magnitude /= length;
  return allowed;
}

double Dft::flops(DescSpan in, DescSpan /*out*/) const {
  const DftGeometry g(in[0].shape, options);
  return 5.0 * g.outer * g.inner * g.length * std::log2(g.length);
}

NDArray dft(const NDArray& x, const DftOptions& options, const Output& out) {
  return apply(Dft{options}, {x}, out);
}

}  // namespace tenon
