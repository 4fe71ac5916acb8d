// Gradients match finite differences in f64, and are the same on every backend.

#include <algorithm>
#include <cmath>

#include "ops/suite.hpp"
#include "tenon/autograd.hpp"
#include "tenon/compile.hpp"

namespace tenon::testing {
namespace {

/// The gradient that arrives at an output.
NDArray arriving(const NDArray& output, size_t index) {
  return seeded(output.shape(), 900 + index, output.dtype(), -1, 1);
}

/// A recorded call, with every input that can have a gradient requiring one.
class Recorded {
 public:
  Recorded(const Sample& sample, Arrangement arrangement, bool is_compiled = false) {
    Arrays inputs = arranged(sample.inputs, arrangement);
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!inputs[i].defined() || !is_floating(inputs[i].dtype())) continue;
      if (!sample.source->inputs[i].differentiate) continue;
      variables_.push_back(inputs[i].set_requires_grad(true));
      positions_.push_back(i);
    }
    const auto run = [&](const Arrays& /*none*/) { return sample.run(inputs); };
    outputs_ = is_compiled ? compile(run)({}) : run({});
  }

  /// Where each variable is among the inputs.
  const std::vector<size_t>& positions() const { return positions_; }
  const Arrays& outputs() const { return outputs_; }
  bool is_tracked(size_t output) const { return outputs_[output].requires_grad(); }

  Arrays gradients(size_t output) const {
    return grad(outputs_[output], variables_,
                {.output_gradient = arriving(outputs_[output], output), .keep_graph = true});
  }

  /// The gradients of every tracked output in turn.
  Arrays gradients() const {
    Arrays all;
    for (size_t output = 0; output < outputs_.size(); ++output) {
      if (!is_tracked(output)) continue;
      for (const NDArray& gradient : gradients(output)) all.push_back(gradient);
    }
    return all;
  }

 private:
  Arrays variables_;
  std::vector<size_t> positions_;
  Arrays outputs_;
};

/// The reference's gradients; none for attributes that serve inference only, such as fused steps.
Arrays reference_gradients(const Sample& sample) {
  const Scope scope({.backend = Backend::reference});
  try {
    return Recorded(sample, Arrangement::row_major).gradients();
  } catch (const Unsupported&) {
    return {};
  }
}

/// The sum of the products of two arrays' elements, and the length of the vector of these products.
std::pair<double, double> dot(const NDArray& first, const NDArray& second) {
  const std::vector<double> others = values_of(second);
  double sum = 0;
  double squares = 0;
  size_t i = 0;
  for (const double value : values_of(first)) {
    // An output that is infinite, as under a mask, stays so and has no slope.
    const double product = std::isfinite(value) ? value * others[i] : 0;
    sum += product;
    squares += product * product;
    ++i;
  }
  return {sum, std::sqrt(squares)};
}

/// The slope of an output's weighted sum, over a step of one input along `direction`.
double slope(const Sample& sample, size_t input, size_t output, const NDArray& direction,
             double step) {
  std::vector<double> moved = values_of(sample.inputs[input]);
  const std::vector<double> along = values_of(direction);
  for (size_t i = 0; i < moved.size(); ++i) moved[i] += step * along[i];
  Arrays inputs = sample.inputs;
  inputs[input] = array_of(moved, direction.shape(), direction.dtype());

  const NDArray& base = sample.expected[output];
  std::vector<double> change = values_of(sample.reference(inputs)[output]);
  const std::vector<double> before = values_of(base);
  for (size_t i = 0; i < change.size(); ++i) change[i] = (change[i] - before[i]) / step;
  return dot(array_of(change, base.shape(), DType::f64), arriving(base, output)).first;
}

DType finest_dtype(const Row& row) {
  const bool is_narrow =
      row.dtypes.front() == DType::f32 && std::ranges::count(row.dtypes, DType::f64) == 0;
  return is_narrow ? DType::f32 : DType::f64;
}

/// Compares each gradient of a case along a random direction, and counts the comparisons. An
/// operator that lacks f64 needs a long step, over which it must be straight.
int compare_with_differences(const Sample& sample, DType dtype) {
  const double step = dtype == DType::f64 ? 1e-6 : 16;
  const Recorded recorded(sample, Arrangement::row_major);
  int compared = 0;
  for (size_t output = 0; output < sample.expected.size(); ++output) {
    if (!recorded.is_tracked(output) || sample.expected[output].dtype() != dtype) continue;
    const Arrays gradients = recorded.gradients(output);
    for (size_t i = 0; i < gradients.size(); ++i) {
      const size_t input = recorded.positions()[i];
      if (sample.inputs[input].dtype() != dtype) continue;
      const NDArray direction = seeded(sample.inputs[input].shape(), 800 + i, dtype, -1, 1);
      EXPECT_EQ(gradients[i].shape(), direction.shape());
      const auto [claimed, length] = dot(direction, gradients[i]);
      const double ahead = slope(sample, input, output, direction, step);
      const double behind = slope(sample, input, output, direction, -step);
      const double scale = std::max({1.0, std::abs(ahead), std::isfinite(length) ? length : 0});
      // At a kink, such as a tie for the maximum, differences say nothing.
      if (std::abs(ahead - behind) > 1e-3 * scale) continue;
      EXPECT_NEAR(claimed, (ahead + behind) / 2, 1e-6 * scale)
          << "the gradient of output " << output << " with respect to input " << input;
      ++compared;
    }
  }
  return compared;
}

TEST_P(Operator, GradientMatchesFiniteDifferences) {
  if (!info().differentiable) return;
  const Scope scope({.backend = Backend::reference});
  int compared = 0;
  for (const Sample& sample : samples_of(row(), finest_dtype(row()))) {
    SCOPED_TRACE(sample.label);
    if (sample.is_large || reference_gradients(sample).empty()) continue;
    compared += compare_with_differences(sample, finest_dtype(row()));
  }
  EXPECT_GT(compared, 0) << "the row needs a small case that is differentiable in f64";
}

void expect_fast_kernels(const Profiler& profiler) {
  for (const CallReport& report : profiler.calls()) {
    const bool has_empty = report.inputs.find("[0") != std::string::npos ||
                           report.inputs.find(" 0") != std::string::npos ||
                           report.implementation == "nothing to compute";
    if (has_empty || report.elements == 0 || !report.inputs.starts_with("f32")) continue;
    EXPECT_TRUE(report.backend != Backend::reference) << to_string(report);
  }
}

TEST_P(Operator, GradientAgreesOnEveryBackend) {
  if (!info().differentiable) return;
  const std::vector<Backend> backends = fast_backends();
  size_t turn = 0;
  for (const Sample& sample : samples()) {
    const Arrays expected = reference_gradients(sample);
    if (expected.empty()) continue;
    for (const Backend forward : backends) {
      const Arrangement arrangement = arrangements[turn++ % arrangements.size()];
      const Scope forward_scope({.backend = forward, .threads = 2, .check = true});
      const Recorded recorded(sample, arrangement);
      for (const Backend backward : backends) {
        if (sample.is_large && backward != forward) continue;
        SCOPED_TRACE(sample.label + ", " + std::string(name_of(arrangement)) + ", forward on " +
                     std::string(to_string(forward)) + ", backward on " +
                     std::string(to_string(backward)));
        const Scope backward_scope({.backend = backward});
        const Profiler profiler;
        const Arrays gradients = recorded.gradients();
        expect_fast_kernels(profiler);
        ASSERT_TRUE(agree(gradients, expected));
        for (const NDArray& gradient : gradients) EXPECT_TRUE(gradient.is_contiguous());
      }
    }
  }
}

TEST_P(Operator, GradientAgreesWhenCompiled) {
  if (!info().differentiable) return;
  size_t turn = 0;
  for (const Sample& sample : samples()) {
    const Arrays expected = sample.is_large ? Arrays() : reference_gradients(sample);
    if (expected.empty()) continue;
    SCOPED_TRACE(sample.label);
    const Scope scope({.threads = 2});
    ASSERT_TRUE(agree(
        Recorded(sample, arrangements[turn++ % arrangements.size()], true).gradients(), expected));
  }
}

}  // namespace

const std::vector<std::string>& operators_behind_gradients() {
  static const std::vector<std::string> names = [] {
    std::vector<std::string> seen;
    const Profiler profiler;
    for (const Row& row : table()) {
      if (!operator_info(row.op).differentiable) continue;
      for (const Case& source : row.cases) {
        const auto is_large = [](const Input& input) { return input.shape.product() > 4096; };
        if (std::ranges::any_of(source.inputs, is_large)) continue;
        try {
          const DType dtype = finest_dtype(row);
          reference_gradients({row.op, &source, dtype, make_inputs(source.inputs, dtype, 1)});
        } catch (const InvalidArgument&) {
          continue;  // Its fixed inputs tie the case to another dtype.
        }
      }
    }
    for (const CallReport& report : profiler.calls()) seen.push_back(report.op);
    return seen;
  }();
  return names;
}

}  // namespace tenon::testing
