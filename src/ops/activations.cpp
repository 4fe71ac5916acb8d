#include "tenon/ops/activations.hpp"

#include <cmath>
#include <numbers>

#include "core/errors.hpp"
#include "ops/activation_constants.hpp"
#include "ops/elementwise.hpp"
#include "ops/kinds.hpp"

namespace tenon {
namespace {

using At = const Point<double>&;
using Real = double (*)(At);

/// What an activation and its backward operator have in common.
struct Traits {
  NameList attributes = {};
  std::array<double, 2> defaults = {};
  bool saves_output = false;
  bool cancels = false;
  bool divides_by_alpha = false;
};

NDArray through_backward(const Slope& at) {
  const Elementwise op(find_formula(text(at.op.name(), "_backward")), at.op.parameters());
  return dispatch_one(op, {at.dy, at.y.defined() ? at.y : at.a});
}

constexpr Formula forward(std::string_view name, const Traits& traits, Real real,
                          AnyInteger (*integer)(const Point<AnyInteger>&) = nullptr) {
  return {.names = {name, "x", "y", traits.attributes, traits.saves_output ? "y" : "x"},
          .takes = integer != nullptr ? Formula::Takes::numbers : Formula::Takes::floats,
          .real = real,
          .integer = integer,
          .derivative = through_backward,
          .defaults = traits.defaults,
          .divides_by_alpha = traits.divides_by_alpha,
          .cancels = traits.cancels};
}

/// In `real`, a is dy and b is the saved array.
constexpr Formula backward(std::string_view name, const Traits& traits, Real real) {
  return {.names = {name, traits.saves_output ? "dy y" : "dy x", "dx", traits.attributes},
          .real = real,
          .defaults = traits.defaults,
          .divides_by_alpha = traits.divides_by_alpha,
          .is_backward = true,
          .cancels = traits.cancels};
}

/// Keeps a NaN.
template <class T>
T clipped(T x, T low, T high) {
  const T raised = x < low ? low : x;
  return raised > high ? high : raised;
}

double logistic(double x) { return 1 / (1 + std::exp(-x)); }
double log_one_plus_exp(double x) { return (x > 0 ? x : 0) + std::log1p(std::exp(-std::abs(x))); }
double normal_cdf(double x) { return std::erfc(-x / std::numbers::sqrt2) / 2; }
double normal_density(double x) { return normal_peak * std::exp(-x * x / 2); }
double gelu_gate(double x) { return logistic(x * (gelu_linear + gelu_cubic * x * x)); }

double gelu_tanh_slope(double x) {
  const double gate = gelu_gate(x);
  return gate + x * gate * (1 - gate) * (gelu_linear + 3 * gelu_cubic * x * x);
}

double mish_slope(double x) {
  const double gate = std::tanh(log_one_plus_exp(x));
  return gate + x * logistic(x) * (1 - gate * gate);
}

constexpr auto rectified = [](const auto& v) -> decltype(v.a) { return v.a < 0 ? 0 : v.a; };
constexpr auto bounded = [](const auto& v) -> decltype(v.a) {
  return clipped(v.a, v.alpha, v.beta);
};

constexpr Traits plain;
constexpr Traits curved{.cancels = true};
constexpr Traits rectifier{.saves_output = true};
constexpr Traits squashing{.saves_output = true, .cancels = true};
constexpr Traits leaky{"slope", {0.01}};
constexpr Traits exponential{.attributes = "alpha", .defaults = {1}, .cancels = true};
constexpr Traits continuous{
    .attributes = "alpha", .defaults = {1}, .cancels = true, .divides_by_alpha = true};
constexpr Traits soft{
    .attributes = "beta", .defaults = {1}, .cancels = true, .divides_by_alpha = true};
constexpr Traits ramp{.attributes = "alpha beta", .defaults = {1.0 / 6, 0.5}, .cancels = true};
constexpr Traits limits{"min max", {-Formula::infinity, Formula::infinity}};

// clang-format off
constexpr Formula activation_table[] = {
    mixing(forward("relu", rectifier, rectified, rectified)),
    backward("relu_backward", rectifier, [](At v) { return v.b <= 0 ? 0 : v.a; }),

    mixing(forward("leaky_relu", leaky, [](At v) { return v.a > 0 ? v.a : v.a * v.alpha; })),
    backward("leaky_relu_backward", leaky, [](At v) { return v.b > 0 ? v.a : v.a * v.alpha; }),

    mixing(
        forward("elu", exponential,
                [](At v) { return v.a > 0 ? v.a : v.alpha * std::expm1(v.a); })),
    backward("elu_backward", exponential,
             [](At v) { return v.b > 0 ? v.a : v.a * v.alpha * std::exp(v.b); }),

    mixing(
        forward("selu", curved,
                [](At v) { return selu_scale * (v.a > 0 ? v.a : selu_alpha * std::expm1(v.a)); })),
    backward("selu_backward", curved,
             [](At v) { return v.a * selu_scale * (v.b > 0 ? 1 : selu_alpha * std::exp(v.b)); }),

    mixing(forward("celu", continuous,
                   [](At v) { return v.a > 0 ? v.a : v.alpha * std::expm1(v.a / v.alpha); })),
    backward("celu_backward", continuous,
             [](At v) { return v.b > 0 ? v.a : v.a * std::exp(v.b / v.alpha); }),

    mixing(forward("gelu", curved, [](At v) { return v.a * normal_cdf(v.a); })),
    backward("gelu_backward", curved,
             [](At v) { return v.a * (normal_cdf(v.b) + v.b * normal_density(v.b)); }),

    mixing(forward("gelu_tanh", curved, [](At v) { return v.a * gelu_gate(v.a); })),
    backward("gelu_tanh_backward", curved, [](At v) { return v.a * gelu_tanh_slope(v.b); }),

    mixing(forward("silu", curved, [](At v) { return v.a * logistic(v.a); })),
    backward("silu_backward", curved,
             [](At v) { return v.a * logistic(v.b) * (1 + v.b * logistic(-v.b)); }),

    mixing(forward("sigmoid", squashing, [](At v) { return logistic(v.a); })),
    backward("sigmoid_backward", squashing, [](At v) { return v.a * (1 - v.b) * v.b; }),

    mixing(forward("tanh", squashing, [](At v) { return std::tanh(v.a); })),
    backward("tanh_backward", squashing, [](At v) { return v.a * (1 - v.b * v.b); }),

    forward("softplus", soft, [](At v) { return log_one_plus_exp(v.alpha * v.a) / v.alpha; }),
    backward("softplus_backward", soft, [](At v) { return v.a * logistic(v.alpha * v.b); }),

    forward("softsign", plain, [](At v) { return v.a / (1 + std::abs(v.a)); }),
    backward("softsign_backward", plain, [](At v) { return v.a / std::pow(1 + std::abs(v.b), 2); }),

    mixing(forward("mish", curved, [](At v) { return v.a * std::tanh(log_one_plus_exp(v.a)); })),
    backward("mish_backward", curved, [](At v) { return v.a * mish_slope(v.b); }),

    mixing(
        forward("hard_sigmoid", ramp,
                [](At v) { return clipped(v.alpha * v.a + v.beta, 0.0, 1.0); })),
    backward("hard_sigmoid_backward", ramp, [](At v) {
      const double line = v.alpha * v.b + v.beta;
      return line > 0 && line < 1 ? v.a * v.alpha : 0;
    }),

    mixing(
        forward("hard_swish", curved, [](At v) { return v.a * (clipped(v.a + 3, 0.0, 6.0) / 6); })),
    backward("hard_swish_backward", curved,
             [](At v) { return v.b <= -3 ? 0 : v.b >= 3 ? v.a : v.a * (v.b / 3 + 0.5); }),

    mixing(forward("clip", limits, bounded, bounded)),
    backward("clip_backward", limits,
             [](At v) { return v.b > v.alpha && v.b < v.beta ? v.a : 0; }),
};
// clang-format on

NDArray run(RowOf<activation_table> row, ArraySpan inputs, const Output& out,
            const Elementwise::Parameters& parameters = {}) {
  return dispatch_one(Elementwise(row.formula(), parameters), inputs, out);
}

}  // namespace

constinit const OpNames& kind::sigmoid = RowOf<activation_table>("sigmoid").formula().names;
constinit const OpNames& kind::tanh = RowOf<activation_table>("tanh").formula().names;
constinit const OpNames& kind::hard_sigmoid =
    RowOf<activation_table>("hard_sigmoid").formula().names;

std::span<const Formula> activation_formulas() { return activation_table; }

NDArray relu(const NDArray& x, const Output& out) { return run("relu", {x}, out); }

NDArray leaky_relu(const NDArray& x, double slope, const Output& out) {
  return run("leaky_relu", {x}, out, {slope});
}

NDArray elu(const NDArray& x, double alpha, const Output& out) {
  return run("elu", {x}, out, {alpha});
}

NDArray selu(const NDArray& x, const Output& out) { return run("selu", {x}, out); }

NDArray celu(const NDArray& x, double alpha, const Output& out) {
  return run("celu", {x}, out, {alpha});
}

NDArray gelu(const NDArray& x, const Output& out) { return run("gelu", {x}, out); }

NDArray gelu_tanh(const NDArray& x, const Output& out) { return run("gelu_tanh", {x}, out); }

NDArray silu(const NDArray& x, const Output& out) { return run("silu", {x}, out); }

NDArray sigmoid(const NDArray& x, const Output& out) { return run("sigmoid", {x}, out); }

NDArray tanh(const NDArray& x, const Output& out) { return run("tanh", {x}, out); }

NDArray softplus(const NDArray& x, double beta, const Output& out) {
  return run("softplus", {x}, out, {beta});
}

NDArray softsign(const NDArray& x, const Output& out) { return run("softsign", {x}, out); }

NDArray mish(const NDArray& x, const Output& out) { return run("mish", {x}, out); }

NDArray hard_sigmoid(const NDArray& x, const HardSigmoidOptions& options, const Output& out) {
  return run("hard_sigmoid", {x}, out, {options.alpha, options.beta});
}

NDArray hard_swish(const NDArray& x, const Output& out) { return run("hard_swish", {x}, out); }

NDArray clip(const NDArray& x, const ClipOptions& bounds, const Output& out) {
  return run("clip", {x}, out, {bounds.min, bounds.max});
}

NDArray relu_backward(const NDArray& dy, const NDArray& y, const Output& out) {
  return run("relu_backward", {dy, y}, out);
}

NDArray leaky_relu_backward(const NDArray& dy, const NDArray& x, double slope, const Output& out) {
  return run("leaky_relu_backward", {dy, x}, out, {slope});
}

NDArray elu_backward(const NDArray& dy, const NDArray& x, double alpha, const Output& out) {
  return run("elu_backward", {dy, x}, out, {alpha});
}

NDArray selu_backward(const NDArray& dy, const NDArray& x, const Output& out) {
  return run("selu_backward", {dy, x}, out);
}

NDArray celu_backward(const NDArray& dy, const NDArray& x, double alpha, const Output& out) {
  return run("celu_backward", {dy, x}, out, {alpha});
}

NDArray gelu_backward(const NDArray& dy, const NDArray& x, const Output& out) {
  return run("gelu_backward", {dy, x}, out);
}

NDArray gelu_tanh_backward(const NDArray& dy, const NDArray& x, const Output& out) {
  return run("gelu_tanh_backward", {dy, x}, out);
}

NDArray silu_backward(const NDArray& dy, const NDArray& x, const Output& out) {
  return run("silu_backward", {dy, x}, out);
}

NDArray sigmoid_backward(const NDArray& dy, const NDArray& y, const Output& out) {
  return run("sigmoid_backward", {dy, y}, out);
}

NDArray tanh_backward(const NDArray& dy, const NDArray& y, const Output& out) {
  return run("tanh_backward", {dy, y}, out);
}

NDArray softplus_backward(const NDArray& dy, const NDArray& x, double beta, const Output& out) {
  return run("softplus_backward", {dy, x}, out, {beta});
}

NDArray softsign_backward(const NDArray& dy, const NDArray& x, const Output& out) {
  return run("softsign_backward", {dy, x}, out);
}

NDArray mish_backward(const NDArray& dy, const NDArray& x, const Output& out) {
  return run("mish_backward", {dy, x}, out);
}

NDArray hard_sigmoid_backward(const NDArray& dy, const NDArray& x,
                              const HardSigmoidOptions& options, const Output& out) {
  return run("hard_sigmoid_backward", {dy, x}, out, {options.alpha, options.beta});
}

NDArray hard_swish_backward(const NDArray& dy, const NDArray& x, const Output& out) {
  return run("hard_swish_backward", {dy, x}, out);
}

NDArray clip_backward(const NDArray& dy, const NDArray& x, const ClipOptions& bounds,
                      const Output& out) {
  return run("clip_backward", {dy, x}, out, {bounds.min, bounds.max});
}

}  // namespace tenon
