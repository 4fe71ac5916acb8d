#include "runtime/observe/check.hpp"

#include <algorithm>
#include <cmath>

#include "core/copy.hpp"
#include "core/elements.hpp"
#include "core/shapes.hpp"

namespace tenon {
namespace {

/// Below this a kernel may flush to zero, or has lost relative precision.
double smallest_normal(DType dtype) {
  if (dtype == DType::f16) return 0x1p-14 * epsilon_of(dtype);
  return dtype == DType::f64 ? 0x1p-1022 : 0x1p-126;
}

/// The error that one output may have, by element.
class Tolerance {
 public:
  Tolerance(const Values& expected, const Rounding& rounding, double gain)
      : result_epsilon_(epsilon_of(expected.dtype)),
        magnitude_(rounding.magnitude),
        floor_(rounding.slack + (expected.is_real() ? smallest_normal(expected.dtype) : 0)) {
    // Errors of a sum grow like a random walk. Half-precision kernels work in f32.
    const double working = std::min(result_epsilon_, epsilon_of(DType::f32));
    working_error_ = gain * working * (16 + 4 * std::sqrt(rounding.terms));
    if (rounding.terms > 1) magnitude_ = std::max(magnitude_, largest_magnitude(expected));
  }

  double at(double expected) const {
    const double size = std::fabs(expected);
    return result_epsilon_ * size + working_error_ * std::max(size, magnitude_) + floor_;
  }

 private:
  double result_epsilon_;
  double working_error_;
  double magnitude_;
  double floor_;
};

/// The error as a multiple of what is allowed.
double excess(const Values& actual, const Values& expected, int64_t i, const Tolerance& tolerance) {
  if (!actual.is_real()) {
    const int64_t wanted = with_element_type(expected.dtype, [&]<class T>() {
      return convert<int64_t>(convert<T>(expected.integer(i)));
    });
    if (actual.integer(i) == wanted) return 0;
    return std::max(std::fabs(actual.number(i) - static_cast<double>(wanted)), 1.0) /
           tolerance.at(0);
  }
  // Rounding first lets a result that overflows its dtype be infinite.
  const double stored = with_element_type(
      expected.dtype, [&]<class T>() { return convert<double>(convert<T>(expected[i])); });
  if (actual[i] == stored || (std::isnan(actual[i]) && std::isnan(stored))) return 0;
  const double ratio = std::fabs(actual[i] - expected[i]) / tolerance.at(expected[i]);
  return std::isnan(ratio) ? INFINITY : ratio;
}

}  // namespace

Check::Check(const Plan& plan, const void* const* inputs)
    : plan_(plan),
      memory_(allocate_buffer(ReferenceRun::scratch_bytes(plan.call.inputs, plan.call.outputs))),
      reference_(*plan.op, plan.call.inputs, inputs, plan.call.outputs, memory_.get()) {}

void Check::compare(const void* const* outputs) const {
  const Rounding rounding = plan_.op->rounding(reference_.inputs());
  for (size_t i = 0; i < plan_.call.outputs.size(); ++i) {
    if (plan_.call.wanted[i]) compare_one(i, outputs[i], rounding);
  }
}

void Check::compare_one(size_t index, const void* data, const Rounding& rounding) const {
  const Values& expected = reference_.outputs()[index];
  const Desc& written = plan_.kernel.outputs[index].desc;
  const Buffer memory = allocate_buffer(widened(written).span_bytes());
  copy_elements(written, data, widened(written), memory.get());
  Values actual = expected;
  actual.data = memory.get();

  const Tolerance tolerance(expected, rounding, plan_.kernel.error_gain);
  int64_t worst = 0;
  double worst_excess = 0;
  for (int64_t i = 0; i < expected.size; ++i) {
    const double ratio = excess(actual, expected, i, tolerance);
    if (ratio <= worst_excess) continue;
    worst = i;
    worst_excess = ratio;
  }
  if (worst_excess <= 1) return;

  std::vector<std::string> inputs;
  for (const Desc& input : plan_.call.inputs) {
    if (input) inputs.push_back(to_string(input));
  }
  fail<CheckFailure>("check failed: ", to_string(plan_.backend), " kernel ", plan_.kernel.name,
                     " gave ", actual.number(worst), " at index ", index_at(worst, expected.shape),
                     " of output '", plan_.op->names().outputs[index],
                     "', where the reference gives ", expected.number(worst), " (tolerance ",
                     tolerance.at(expected.number(worst)), "); attributes {",
                     plan_.op->attribute_text(), "}, inputs {", listed(inputs, "; "), "}");
}

}  // namespace tenon
