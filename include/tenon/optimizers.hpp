#pragma once

#include "tenon/named_arrays.hpp"
#include "tenon/ops/update.hpp"

namespace tenon {

/// Moves parameters against their gradients, in place, and keeps what it needs between steps.
class TENON_API Optimizer {
 public:
  Optimizer(const Optimizer&) = delete;
  Optimizer& operator=(const Optimizer&) = delete;
  virtual ~Optimizer();

  /// Updates each parameter with the gradient of its name. If a gradient is missing or does not
  /// fit, it throws and changes nothing. Gradients of other names are left to other optimisers.
  void step(const NamedArrays& gradients);

  double learning_rate() const;
  void set_learning_rate(double rate);
  /// The number of steps taken.
  int64_t steps() const;

  /// The arrays that it was given, which now require gradients.
  const NamedArrays& parameters() const { return parameters_; }
  /// All that it keeps, not a copy: "learning_rate", "steps", and arrays such as "velocity.NAME".
  const NamedArrays& state() const { return state_; }

 protected:
  /// Starts each parameter's arrays of state, one per name in `slots`, as zeros.
  Optimizer(NamedArrays parameters, double learning_rate, std::vector<std::string> slots);

  /// Updates one parameter and its slots. `step` counts from 1.
  virtual void update(const NDArray& parameter, const NDArray& gradient, const Arrays& slots,
                      const NDArray& learning_rate, const NDArray& step) const = 0;

 private:
  NamedArrays parameters_;
  std::vector<std::string> slots_;
  NamedArrays state_;
};

/// Stochastic gradient descent, as `sgd_update` defines it.
class TENON_API Sgd final : public Optimizer {
 public:
  Sgd(NamedArrays parameters, double learning_rate, const SgdOptions& options = {});

 private:
  void update(const NDArray& parameter, const NDArray& gradient, const Arrays& slots,
              const NDArray& learning_rate, const NDArray& step) const override;

  SgdOptions options_;
};

/// Adam with decoupled weight decay, as `adamw_update` defines it.
class TENON_API AdamW final : public Optimizer {
 public:
  AdamW(NamedArrays parameters, double learning_rate, const AdamWOptions& options = {});

 private:
  void update(const NDArray& parameter, const NDArray& gradient, const Arrays& slots,
              const NDArray& learning_rate, const NDArray& step) const override;

  AdamWOptions options_;
};

/// Scales the gradients in place so that the 2-norm of all their elements is at most `max_norm`,
/// and returns the norm that they had. If that is NaN or infinite, they stay as they were.
TENON_API double clip_grad_norm(const NamedArrays& gradients, double max_norm);

/// The same with the norm as an f64 array of rank 0, which a compiled function can call too.
TENON_API NDArray clip_by_norm(const NamedArrays& gradients, double max_norm);

/// Clips each element of the gradients to [-limit, limit], in place.
TENON_API void clip_grad_value(const NamedArrays& gradients, double limit);

}  // namespace tenon
