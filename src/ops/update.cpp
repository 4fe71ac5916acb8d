#include "ops/update.hpp"

#include <algorithm>
#include <cmath>

#include "core/elements.hpp"
#include "ops/checks.hpp"
#include "runtime/dispatch/apply.hpp"
#include "tenon/autograd.hpp"

namespace tenon {
namespace {

void require_non_negative(double value, std::string_view name) {
  require(std::isfinite(value) && value >= 0, name, " must be finite and at least 0, but is ",
          value);
}

/// The inputs are the parameter, its gradient, `slots` arrays of state and the learning rate.
Descs infer_update(DescSpan in, const NameList& names, size_t slots) {
  const Desc& parameter = in[0];
  require_floating(parameter, "parameter");
  require_same_dtype(in[1], "gradient", parameter, "parameter");
  require_shape(in[1], "gradient", parameter.shape);
  Descs outputs{Desc(parameter.shape, parameter.dtype)};
  for (size_t i = 2; i < 2 + slots; ++i) {
    require_dtype(in[i], names[i], state_dtype(parameter.dtype));
    require_shape(in[i], names[i], parameter.shape);
    if (in[i]) outputs.emplace_back(parameter.shape, in[i].dtype);
  }
  require_floating(in[2 + slots], "learning_rate");
  require_shape(in[2 + slots], "learning_rate", {});
  require_same_dtype(in.back(), "gradient_scale", parameter, "parameter");
  require_shape(in.back(), "gradient_scale", {});
  return outputs;
}

double scale_in(Inputs in) { return in.back() ? in.back()[0] : 1; }

/// The terms of an update may cancel.
Rounding rounding_of_update(Inputs in) {
  return {1, std::max({largest_magnitude(in[0]), largest_magnitude(in[1]),
                       in[2] ? largest_magnitude(in[2]) : 0})};
}

}  // namespace

void require_learning_rate(double rate) { require_non_negative(rate, "the learning rate"); }

void require_options(const SgdOptions& options) {
  require_non_negative(options.momentum, "momentum");
  require_non_negative(options.weight_decay, "weight_decay");
  require(!options.nesterov || options.momentum > 0, "nesterov needs a momentum above 0");
}

void require_options(const AdamWOptions& options) {
  for (const double beta : {options.beta1, options.beta2}) {
    require(beta >= 0 && beta < 1, "beta1 and beta2 must be in [0, 1), but one is ", beta);
  }
  require_non_negative(options.epsilon, "epsilon");
  require_non_negative(options.weight_decay, "weight_decay");
}

DType state_dtype(DType parameter) { return is_half(parameter) ? DType::f32 : parameter; }

Descs SgdUpdate::infer(DescSpan in) const {
  require_options(options);
  require(in[2] || options.momentum == 0, "momentum needs a velocity");
  return infer_update(in, names.inputs, 1);
}

void SgdUpdate::reference(Inputs in, Outputs out) const {
  const double rate = in[3][0];
  require_learning_rate(rate);
  for (int64_t i = 0; i < in[0].size; ++i) {
    double direction = in[1][i] * scale_in(in);
    if (options.weight_decay != 0) direction += options.weight_decay * in[0][i];
    if (in[2]) {
      out[1][i] = options.momentum * in[2][i] + direction;
      direction = options.nesterov ? direction + options.momentum * out[1][i] : out[1][i];
    }
    out[0][i] = in[0][i] - rate * direction;
  }
}

Rounding SgdUpdate::rounding(Inputs in) const { return rounding_of_update(in); }

AdamWUpdate::Factors AdamWUpdate::factors(double learning_rate, int64_t step) const {
  require_learning_rate(learning_rate);
  require(step >= 1, "step counts from 1, but is ", step);
  const auto power = static_cast<double>(step);
  return {.keep = 1 - learning_rate * options.weight_decay,
          .rate = learning_rate / (1 - std::pow(options.beta1, power)),
          .correction = 1 / std::sqrt(1 - std::pow(options.beta2, power))};
}

Descs AdamWUpdate::infer(DescSpan in) const {
  require_options(options);
  require_index_dtype(in[5], "step");
  require_shape(in[5], "step", {});
  return infer_update(in, names.inputs, 2);
}

void AdamWUpdate::reference(Inputs in, Outputs out) const {
  const auto [keep, rate, correction] = factors(in[4][0], in[5].integer(0));
  for (int64_t i = 0; i < in[0].size; ++i) {
    const double gradient = in[1][i] * scale_in(in);
    out[1][i] = options.beta1 * in[2][i] + (1 - options.beta1) * gradient;
    out[2][i] = options.beta2 * in[3][i] + (1 - options.beta2) * gradient * gradient;
    out[0][i] =
        in[0][i] * keep - rate * out[1][i] / (std::sqrt(out[2][i]) * correction + options.epsilon);
  }
}

Rounding AdamWUpdate::rounding(Inputs in) const { return rounding_of_update(in); }

void sgd_update(const NDArray& parameter, const NDArray& gradient, const NDArray& velocity,
                const NDArray& learning_rate, const SgdOptions& options) {
  const NoGrad no_grad;
  std::vector<Output> outputs{parameter};
  if (velocity.defined()) outputs.emplace_back(velocity);
  apply_all(SgdUpdate{options}, {parameter, gradient, velocity, learning_rate}, outputs);
}

void adamw_update(const NDArray& parameter, const NDArray& gradient, const NDArray& first_moment,
                  const NDArray& second_moment, const NDArray& learning_rate, const NDArray& step,
                  const AdamWOptions& options) {
  const NoGrad no_grad;
  apply_all(AdamWUpdate{options},
            {parameter, gradient, first_moment, second_moment, learning_rate, step},
            {parameter, first_moment, second_moment});
}

}  // namespace tenon
