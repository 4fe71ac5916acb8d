#include "ops/norm_geometry.hpp"

#include <algorithm>
#include <cmath>

#include "core/elements.hpp"
#include "ops/checks.hpp"
#include "runtime/dispatch/apply.hpp"

namespace tenon {
namespace {

double checked_epsilon(double epsilon) {
  require(epsilon >= 0, "epsilon must not be negative, but is ", epsilon);
  return epsilon;
}

double inverse_deviation(const NormGeometry& geometry, const Moments& moments, int64_t set) {
  return 1 / std::sqrt(moments.variance[set] + geometry.epsilon);
}

double standardized(const NormGeometry& geometry, const Moments& moments, const Values& x,
                    int64_t position) {
  const int64_t set = geometry.set_of(position);
  return (x[position] - moments.mean[set]) * inverse_deviation(geometry, moments, set);
}

/// The largest finite value of `of(set)`.
template <class Of>
double largest_over_sets(const Moments& moments, const Of& of) {
  double largest = 0;
  for (size_t set = 0; set < moments.mean.size(); ++set) {
    const double value = of(set);
    if (std::isfinite(value)) largest = std::max(largest, value);
  }
  return largest;
}

/// By how much standardising magnifies a rounding of x or of its mean.
double conditioning(const NormGeometry& geometry, const Moments& moments) {
  return 1 + largest_over_sets(moments, [&](size_t set) {
           return std::abs(moments.mean[set]) * inverse_deviation(geometry, moments, set);
         });
}

}  // namespace

NormGeometry NormGeometry::of_batch(const Shape& x, int64_t axis, double epsilon) {
  const auto [outer, channels, inner] = split_at(x, normalize_axis(axis, x.size()));
  const int64_t groups = std::max<int64_t>(channels, 1);
  return {outer, channels, inner, groups, true, true, checked_epsilon(epsilon), {channels}};
}

NormGeometry NormGeometry::of_layer(const Shape& x, const LayerNormOptions& options, bool centred) {
  const size_t axis = normalize_axis(options.axis, x.size());
  const Shape row = x.slice(axis);
  const double epsilon = checked_epsilon(options.epsilon);
  return {x.slice(0, axis).product(), row.product(), 1, 1, false, centred, epsilon, row};
}

NormGeometry NormGeometry::of_groups(const Shape& x, const GroupNormOptions& options) {
  require(x.size() >= 2, "x must be [N, C, ...], but is ", x);
  require(options.groups >= 1 && x[1] % options.groups == 0, "groups=", options.groups,
          " does not divide the ", x[1], " channels of x ", x);
  const double epsilon = checked_epsilon(options.epsilon);
  return {x[0], x[1], x.slice(2).product(), options.groups, false, true, epsilon, {x[1]}};
}

Moments Moments::measure(const NormGeometry& geometry, const Values& x) {
  Moments moments{std::vector<double>(geometry.sets()), std::vector<double>(geometry.sets())};
  if (x.size == 0) return moments;
  const auto count = static_cast<double>(geometry.set_size());
  if (geometry.centred) {
    for (int64_t i = 0; i < x.size; ++i) moments.mean[geometry.set_of(i)] += x[i];
    for (double& mean : moments.mean) mean /= count;
  }
  for (int64_t i = 0; i < x.size; ++i) {
    const int64_t set = geometry.set_of(i);
    const double deviation = x[i] - moments.mean[set];
    moments.variance[set] += deviation * deviation / count;
  }
  return moments;
}

Moments Moments::given(const Values& mean, const Values& variance) {
  const auto copy_of = [](const Values& values) {
    return std::vector<double>(values.as<double>(), values.as<double>() + values.size);
  };
  return {copy_of(mean), copy_of(variance)};
}

void require_parameter(const NormGeometry& geometry, const Desc& desc, std::string_view role,
                       const Desc& x) {
  if (!desc) return;
  require_shape(desc, role, geometry.parameter_shape);
  if (!is_half(x.dtype) || desc.dtype != DType::f32) require_same_dtype(desc, role, x, "x");
}

Desc infer_norm(const NormGeometry& geometry, const Desc& x, const Desc& scale, const Desc& bias) {
  require_floating(x, "x");
  require_parameter(geometry, scale, "scale", x);
  require_parameter(geometry, bias, "bias", x);
  return {x.shape, x.dtype};
}

Descs infer_norm_backward(const NormGeometry& geometry, DescSpan in) {
  const Desc dx = infer_norm(geometry, in[1], in[2], {});
  require_shape(in[0], "dy", dx.shape);
  require_same_dtype(in[0], "dy", dx, "x");
  const Desc parameter(geometry.parameter_shape, in[2] ? in[2].dtype : dx.dtype);
  return {dx, parameter, parameter};
}

void normalize(const NormGeometry& geometry, const Moments& moments, const Values& x,
               const Values& scale, const Values& bias, const Values& y) {
  for (int64_t i = 0; i < x.size; ++i) {
    const int64_t channel = geometry.channel_of(i);
    const double scaled = standardized(geometry, moments, x, i) * (scale ? scale[channel] : 1);
    y[i] = scaled + (bias ? bias[channel] : 0);
  }
}

void normalize_backward(const NormGeometry& geometry, const Moments& moments, Inputs in,
                        Outputs out) {
  const Values& dy = in[0];
  const Values& x = in[1];
  if (x.size == 0) return;
  const auto scale = [&](int64_t i) { return in[2] ? in[2][geometry.channel_of(i)] : 1; };
  // A part is one channel's share of one set.
  const int64_t parts = geometry.channels * (geometry.across_outer ? 1 : geometry.outer);
  std::vector<double> sums(parts);
  std::vector<double> products(parts);
  for (int64_t i = 0; i < x.size; ++i) {
    sums[i / geometry.inner % parts] += dy[i];
    products[i / geometry.inner % parts] += dy[i] * standardized(geometry, moments, x, i);
  }
  const auto count = static_cast<double>(geometry.set_size());
  std::vector<double> through_mean(geometry.sets());
  std::vector<double> through_variance(geometry.sets());
  for (int64_t part = 0; part < parts; ++part) {
    const int64_t i = part * geometry.inner;
    if (geometry.centred) through_mean[geometry.set_of(i)] += scale(i) * sums[part] / count;
    through_variance[geometry.set_of(i)] += scale(i) * products[part] / count;
    out[1][geometry.channel_of(i)] += products[part];
    if (out.size() > 2) out[2][geometry.channel_of(i)] += sums[part];
  }
  for (int64_t i = 0; i < x.size; ++i) {
    const int64_t set = geometry.set_of(i);
    const double indirect =
        through_mean[set] + through_variance[set] * standardized(geometry, moments, x, i);
    const double total = dy[i] * scale(i) - (moments.frozen ? 0 : indirect);
    out[0][i] = total * inverse_deviation(geometry, moments, set);
  }
}

Rounding rounding_of_norm(const NormGeometry& geometry, const Moments& moments, const Values& x,
                          const Values& scale) {
  const double terms = moments.frozen || x.size == 0 ? 2 : static_cast<double>(geometry.set_size());
  return {terms, conditioning(geometry, moments) * (scale ? largest_magnitude(scale) : 1)};
}

Rounding rounding_of_norm_backward(const NormGeometry& geometry, const Moments& moments,
                                   Inputs in) {
  const int64_t terms = std::max(geometry.set_size(), geometry.outer * geometry.inner);
  const double steepest = largest_over_sets(
      moments, [&](size_t set) { return inverse_deviation(geometry, moments, set); });
  const double gain = steepest * (in[2] ? largest_magnitude(in[2]) : 1);
  Rounding rounding = Rounding::of_sum(static_cast<double>(terms), in[0]);
  rounding.magnitude = std::max(rounding.magnitude, gain * typical_magnitude(in[0])) *
                       conditioning(geometry, moments);
  return rounding;
}

NormGradientOutputs wanted_gradients(const GradientArgs& args) {
  const auto request = [&](size_t input) {
    return input < args.wanted.size() && args.wanted[input] ? Request::write : Request::skip;
  };
  return {request(0), request(1), request(2)};
}

Arrays input_gradients(const GradientArgs& args, const NormGradients& gradients) {
  Arrays all{gradients.x, gradients.scale, gradients.bias};
  all.resize(args.wanted.size());
  for (size_t input = 0; input < all.size(); ++input) {
    const bool kept = args.wanted[input] && all[input].defined();
    all[input] = kept ? all[input].astype(args.input_descs[input].dtype) : NDArray();
  }
  return all;
}

NormGradients dispatch_norm_backward(const Op& op, const Arrays& inputs,
                                     const NormGradientOutputs& out) {
  const Output outputs[] = {out.x, out.scale, out.bias};
  Arrays results = dispatch(op, inputs, std::span(outputs, op.names().outputs.size()));
  results.resize(3, out.bias.array);
  return {results[0], results[1], results[2]};
}

}  // namespace tenon
