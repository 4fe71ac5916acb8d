#include "tenon/ops/draws.hpp"

#include <algorithm>
#include <cmath>

#include "functions/helpers.hpp"
#include "tenon/compile.hpp"
#include "tenon/ops/activations.hpp"
#include "tenon/ops/binary.hpp"
#include "tenon/ops/cumsum.hpp"
#include "tenon/ops/reduce.hpp"
#include "tenon/ops/sorting.hpp"
#include "tenon/ops/statistics.hpp"
#include "tenon/ops/top_k.hpp"
#include "tenon/ops/unary.hpp"

namespace tenon {
namespace {

struct Fans {
  explicit Fans(const Shape& shape) {
    require(shape.size() >= 2, "a weight needs two axes or more, but its shape is ", shape);
    validate_shape(shape);
    in = static_cast<double>(shape.slice(1).product());
    out = static_cast<double>(shape[0] * shape.slice(2).product());
  }

  double in;
  double out;
};

/// With the mean 0.
NDArray drawn_with_variance(const Shape& shape, double variance, bool is_uniform, Generator& seed,
                            DType dtype) {
  require(is_floating(dtype), "dtype must be floating, but is ", dtype);
  require(shape.product() == 0 || std::isfinite(variance), "its options give the variance ",
          variance);
  const DType wide = dtype == DType::f64 ? dtype : DType::f32;
  NDArray weight = is_uniform ? rand(shape, seed, wide) - 0.5 : randn(shape, seed, wide);
  weight *= std::sqrt(is_uniform ? 12 * variance : variance);
  return weight.astype(dtype);
}

NDArray kaiming(const Shape& shape, bool is_uniform, Generator& seed,
                const KaimingOptions& options) {
  const Fans fans(shape);
  const double variance =
      2 / (1 + options.slope * options.slope) / (options.fan_out ? fans.out : fans.in);
  return drawn_with_variance(shape, variance, is_uniform, seed, options.dtype);
}

NDArray xavier(const Shape& shape, bool is_uniform, Generator& seed, const XavierOptions& options) {
  const Fans fans(shape);
  const double variance = options.gain * options.gain * 2 / (fans.in + fans.out);
  return drawn_with_variance(shape, variance, is_uniform, seed, options.dtype);
}

}  // namespace

NDArray rand_like(const NDArray& x, Generator& seed) { return rand(x.shape(), seed, x.dtype()); }

NDArray randn_like(const NDArray& x, Generator& seed) { return randn(x.shape(), seed, x.dtype()); }

NDArray bernoulli(const NDArray& probabilities, Generator& seed) {
  return under_name("bernoulli", [&] {
    const NDArray chances = at_least_f32(probabilities.detach(), "probabilities");
    require(is_traced(chances) ||
                (min(chances).item<double>() >= 0 && max(chances).item<double>() <= 1),
            "the probabilities must be from 0 to 1");
    return (rand_like(chances, seed) < chances).astype(probabilities.dtype());
  });
}

NDArray multinomial(const NDArray& weights, int64_t count, Generator& seed,
                    const MultinomialOptions& options) {
  return under_name("multinomial", [&] {
    require(weights.rank() >= 1 && count >= 0, "it cannot draw ", count, " from weights ",
            weights.shape());
    const NDArray shares = at_least_f32(weights.detach(), "weights").astype(DType::f64);
    require(min(shares).item<double>() >= 0 && max(shares).item<double>() < HUGE_VAL,
            "the weights must be finite and not negative");
    const auto fewest = min(count_nonzero(shares, -1)).item<int64_t>();
    require(fewest >= (options.replacement ? 1 : std::max<int64_t>(count, 1)), "a row has ", fewest,
            " weights above 0, which is too few to draw ", count);
    if (options.replacement || count == 1) {
      const NDArray bounds = cumsum(shares, -1);
      Shape shape = shares.shape();
      shape.back() = count;
      // A point above 0 and up to the total never lands on a weight of 0.
      const NDArray points = (1 - rand(shape, seed, DType::f64)) * slice(bounds, -1, -1, INT64_MAX);
      return searchsorted(bounds, points);
    }
    // Each class rings after an exponential time with its weight as the rate. The first are drawn.
    const NDArray waits = clip(-log1p(-rand_like(shares, seed)), {.min = 0x1p-60});
    return top_k(log(shares) - log(waits), count).indices;
  });
}

NDArray kaiming_uniform(const Shape& shape, Generator& seed, const KaimingOptions& options) {
  return under_name("kaiming_uniform", [&] { return kaiming(shape, true, seed, options); });
}

NDArray kaiming_normal(const Shape& shape, Generator& seed, const KaimingOptions& options) {
  return under_name("kaiming_normal", [&] { return kaiming(shape, false, seed, options); });
}

NDArray xavier_uniform(const Shape& shape, Generator& seed, const XavierOptions& options) {
  return under_name("xavier_uniform", [&] { return xavier(shape, true, seed, options); });
}

NDArray xavier_normal(const Shape& shape, Generator& seed, const XavierOptions& options) {
  return under_name("xavier_normal", [&] { return xavier(shape, false, seed, options); });
}

}  // namespace tenon
