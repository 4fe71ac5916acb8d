#include "runtime/operator/values.hpp"

#include <algorithm>
#include <cmath>

namespace tenon {

double largest_magnitude(const Values& values) {
  double largest = 0;
  for (int64_t i = 0; i < values.size; ++i) {
    if (std::isfinite(values.number(i))) largest = std::max(largest, std::fabs(values.number(i)));
  }
  return largest;
}

double typical_magnitude(const Values& values) {
  const double largest = largest_magnitude(values);
  if (largest == 0) return 0;
  double squares = 0;
  for (int64_t i = 0; i < values.size; ++i) {
    const double scaled = values.number(i) / largest;
    if (std::isfinite(scaled)) squares += scaled * scaled;
  }
  return largest * std::sqrt(squares / static_cast<double>(values.size));
}

Rounding Rounding::of_sum(double terms, const Values& a) {
  return {terms, std::sqrt(terms) * typical_magnitude(a)};
}

Rounding Rounding::of_products(double terms, const Values& a, const Values& b) {
  return {terms, std::sqrt(terms) * typical_magnitude(a) * typical_magnitude(b)};
}

}  // namespace tenon
