#pragma once

#include <cmath>

#include "runtime/operator/op.hpp"
#include "tenon/ops/cumsum.hpp"

// Running totals along an axis. Each operator says what its total starts as, and how a term joins
// it. Totals are doubles, so that a long one does not drift, or uint64_t, which wraps.

namespace tenon {

template <class T>
using RunningTotal = std::conditional_t<std::is_integral_v<T>, uint64_t, double>;

struct Cumsum {
  static constexpr OpNames names{"cumsum", "x", "y", "axis exclusive reverse"};
  int64_t axis = 0;
  CumsumOptions options;

  static constexpr double start = 0;
  static auto joined(auto total, auto term) { return total + term; }

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Arrays gradient(const GradientArgs& args) const;
};

struct Cumprod {
  static constexpr OpNames names{"cumprod", "x", "y", "axis exclusive reverse", "x y"};
  int64_t axis = 0;
  CumsumOptions options;

  static constexpr double start = 1;
  static auto joined(auto total, auto term) { return total * term; }

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Arrays gradient(const GradientArgs& args) const;
};

struct LogCumSumExp {
  static constexpr OpNames names{"logcumsumexp", "x", "y", "axis exclusive reverse", "x y"};
  int64_t axis = 0;
  CumsumOptions options;

  static constexpr double start = -HUGE_VAL;
  static double joined(double total, double term) {
    // The difference of equal infinities would be NaN.
    const double gap = total == term ? 0 : std::fabs(total - term);
    return std::fmax(total, term) + std::log1p(std::exp(-gap));
  }

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Arrays gradient(const GradientArgs& args) const;
};

}  // namespace tenon
