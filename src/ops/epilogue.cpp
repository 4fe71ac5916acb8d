#include "ops/epilogue.hpp"

#include "ops/elementwise.hpp"

namespace tenon {

/// An activation has the name and the attributes of its operator.
double Activation::operator()(double x) const {
  if (kind == Kind::none) return x;
  constexpr NameList names = names_of(Kind{});
  static const auto rows = [&] {
    std::array<const Formula*, names.size()> found{};
    for (size_t i = 1; i < found.size(); ++i) found[i] = &find_formula(names[i]);
    return found;
  }();
  return rows[static_cast<size_t>(kind)]->real({.a = x, .alpha = alpha, .beta = beta});
}

void finish_output(const Values& y, const Values& residual, const Activation& activation) {
  for (int64_t i = 0; i < y.size; ++i) y[i] = activation(residual ? y[i] + residual[i] : y[i]);
}

}  // namespace tenon
