#pragma once

#include "tenon/random.hpp"

// Each takes one draw from the generator `seed`, unless it throws. None has a gradient.

namespace tenon {

/// As `rand`, in the shape and the dtype of x.
TENON_API NDArray rand_like(const NDArray& x, Generator& seed);

/// As `randn`, in the shape and the dtype of x.
TENON_API NDArray randn_like(const NDArray& x, Generator& seed);

/// 1 with each of these probabilities and else 0, in their shape and floating dtype.
TENON_API NDArray bernoulli(const NDArray& probabilities, Generator& seed);

struct MultinomialOptions {
  bool replacement = false;  ///< A class may be drawn more than once.
};

/// `count` classes [..., count], as i64, drawn in proportion to each row of weights [..., classes].
TENON_API NDArray multinomial(const NDArray& weights, int64_t count, Generator& seed,
                              const MultinomialOptions& options = {});

struct KaimingOptions {
  double slope = 0;      ///< Of the leaky ReLU that follows, below zero.
  bool fan_out = false;  ///< Keeps the variance of the gradients, and not that of the results.
  DType dtype = DType::f32;
};

/// A weight [outputs, inputs, kernel...], uniform with the variance 2 / ((1 + slope ^ 2) * fan).
/// The fan is the number of inputs of one output, or with `fan_out` the reverse.
TENON_API NDArray kaiming_uniform(const Shape& shape, Generator& seed,
                                  const KaimingOptions& options = {});

/// As `kaiming_uniform`, from a normal distribution.
TENON_API NDArray kaiming_normal(const Shape& shape, Generator& seed,
                                 const KaimingOptions& options = {});

struct XavierOptions {
  double gain = 1;
  DType dtype = DType::f32;
};

/// A weight [outputs, inputs, kernel...], uniform with the variance gain ^ 2 / the mean of its
/// fans.
TENON_API NDArray xavier_uniform(const Shape& shape, Generator& seed,
                                 const XavierOptions& options = {});

/// As `xavier_uniform`, from a normal distribution.
TENON_API NDArray xavier_normal(const Shape& shape, Generator& seed,
                                const XavierOptions& options = {});

}  // namespace tenon
