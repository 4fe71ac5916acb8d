#pragma once

#include "runtime/operator/op.hpp"
#include "tenon/ops/update.hpp"

namespace tenon {

/// Each throws on a value that no update can use.
void require_learning_rate(double rate);
void require_options(const SgdOptions& options);
void require_options(const AdamWOptions& options);

/// The dtype of the state that goes with a parameter.
DType state_dtype(DType parameter);

// Both multiply the gradient by `gradient_scale`, one number, which the compiler fuses.

/// The second output exists only if the velocity is given.
struct SgdUpdate {
  static constexpr OpNames names{"sgd_update",
                                 "parameter gradient velocity? learning_rate gradient_scale?",
                                 "new_parameter new_velocity", "momentum weight_decay nesterov"};
  SgdOptions options;

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Rounding rounding(Inputs in) const;
};

struct AdamWUpdate {
  static constexpr OpNames names{
      "adamw_update",
      "parameter gradient first_moment second_moment learning_rate step gradient_scale?",
      "new_parameter new_first_moment new_second_moment", "beta1 beta2 epsilon weight_decay"};
  AdamWOptions options;

  /// parameter = parameter * keep - rate * first / (sqrt(second) * correction + epsilon)
  struct Factors {
    double keep;
    double rate;
    double correction;
  };
  /// Throws on a bad learning rate or step.
  Factors factors(double learning_rate, int64_t step) const;

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Rounding rounding(Inputs in) const;
};

}  // namespace tenon
