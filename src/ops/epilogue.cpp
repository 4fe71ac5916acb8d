#include "ops/epilogue.hpp"

#include <cmath>
#include <numbers>

namespace tenon {
namespace {

/// Keeps a NaN.
double clipped(double x, double low, double high) {
  const double raised = x < low ? low : x;
  return raised > high ? high : raised;
}

double logistic(double x) { return 1 / (1 + std::exp(-x)); }

}  // namespace

double Activation::operator()(double x) const {
  using std::numbers::inv_sqrtpi;
  using std::numbers::sqrt2;
  switch (kind) {
    case Kind::relu: return x < 0 ? 0 : x;
    case Kind::leaky_relu: return x < 0 ? alpha * x : x;
    case Kind::clip: return clipped(x, alpha, beta);
    case Kind::elu: return x < 0 ? alpha * std::expm1(x) : x;
    case Kind::gelu: return x * std::erfc(-x / sqrt2) / 2;
    case Kind::gelu_tanh: return x * logistic(2 * sqrt2 * inv_sqrtpi * (x + 0.044715 * x * x * x));
    case Kind::silu: return x * logistic(x);
    case Kind::sigmoid: return logistic(x);
    case Kind::tanh: return std::tanh(x);
    case Kind::hard_sigmoid: return clipped(alpha * x + beta, 0, 1);
    case Kind::hard_swish: return x * clipped(x / 6 + 0.5, 0, 1);
    default: return x;
  }
}

void finish_output(const Values& y, const Values& residual, const Activation& activation) {
  for (int64_t i = 0; i < y.size; ++i) y[i] = activation(residual ? y[i] + residual[i] : y[i]);
}

}  // namespace tenon
