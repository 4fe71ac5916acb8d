#include "support/compare.hpp"

#include <algorithm>
#include <cmath>

#include "support/arrays.hpp"

namespace tenon::testing {
namespace {

using ::testing::AssertionFailure;
using ::testing::AssertionSuccess;

bool matches(double actual, double expected, double tolerance) {
  if (std::isnan(expected)) return std::isnan(actual);
  return actual == expected || std::abs(actual - expected) <= tolerance;
}

/// Below this a dtype's numbers are evenly spaced.
double smallest_normal(DType dtype) {
  if (dtype == DType::f16) return 0x1p-14;
  return dtype == DType::f64 ? 0x1p-1022 : 0x1p-126;
}

Dims index_of(int64_t position, const Shape& shape) {
  Dims index = shape;
  for (size_t axis = shape.size(); axis-- > 0; position /= shape[axis]) {
    index[axis] = position % shape[axis];
  }
  return index;
}

}  // namespace

double tolerance_of(DType dtype) {
  switch (dtype) {
    case DType::f64: return 1e-10;
    case DType::f32: return 1e-4;
    case DType::f16: return 4e-3;
    case DType::bf16: return 3e-2;
    default: return 0;
  }
}

Verdict holds(const NDArray& actual, const std::vector<double>& expected, double tolerance) {
  if (!actual.defined()) return AssertionFailure() << "the array is undefined";
  const std::vector<double> values = values_of(actual);
  if (values.size() != expected.size()) {
    return AssertionFailure() << "expected " << expected.size() << " elements, got " << actual;
  }
  size_t wrong = 0;
  size_t first = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    if (!matches(values[i], expected[i], tolerance) && wrong++ == 0) first = i;
  }
  if (wrong == 0) return AssertionSuccess();
  return AssertionFailure() << wrong << " elements of " << to_string(actual.dtype())
                            << actual.shape() << " are off by more than " << tolerance << "; at "
                            << index_of(static_cast<int64_t>(first), actual.shape()) << " is "
                            << values[first] << ", expected " << expected[first];
}

Verdict near(const NDArray& actual, const NDArray& expected, double tolerance) {
  if (!actual.defined()) return AssertionFailure() << "the array is undefined";
  if (actual.shape() != expected.shape() || actual.dtype() != expected.dtype()) {
    return AssertionFailure() << "expected " << to_string(expected.dtype()) << expected.shape()
                              << ", got " << to_string(actual.dtype()) << actual.shape();
  }
  const auto bits_of = [](const NDArray& array) {
    std::vector<uint64_t> bits(array.size());
    array.read(bits.data(), array.dtype());
    return bits;
  };
  // Doubles cannot tell large 64-bit integers apart.
  if (tolerance == 0 && !is_floating(actual.dtype()) && size_of(actual.dtype()) == 8 &&
      bits_of(actual) != bits_of(expected)) {
    return AssertionFailure() << "expected " << expected << ", got " << actual;
  }
  const std::vector<double> values = values_of(expected);
  double largest = smallest_normal(expected.dtype());
  for (const double value : values) {
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  }
  return holds(actual, values, tolerance * largest);
}

Verdict near(const NDArray& actual, const NDArray& expected) {
  return near(actual, expected, tolerance_of(expected.dtype()));
}

Verdict same(const NDArray& actual, const NDArray& expected) { return near(actual, expected, 0); }

Verdict throws(const std::function<void()>& action, std::string_view text,
               std::string_view other_text) {
  try {
    action();
  } catch (const Error& error) {
    const Verdict first = mentions(error.what(), text);
    return first ? mentions(error.what(), other_text) : first;
  }
  return AssertionFailure() << "nothing was thrown; expected \"" << text << "\" " << other_text;
}

Verdict mentions(std::string_view text, std::string_view part) {
  if (text.find(part) != std::string_view::npos) return AssertionSuccess();
  return AssertionFailure() << '"' << text << "\" lacks \"" << part << '"';
}

}  // namespace tenon::testing
