#pragma once

namespace tenon {

inline constexpr double selu_scale = 1.0507009873554805;
inline constexpr double selu_alpha = 1.6732632423543772;

/// 1 / sqrt(2 pi), the standard normal density at 0.
inline constexpr double normal_peak = 0.3989422804014327;

/// gelu_tanh(x) = x * sigmoid(gelu_linear * x + gelu_cubic * x^3).
inline constexpr double gelu_linear = 4 * normal_peak;
inline constexpr double gelu_cubic = 0.044715 * gelu_linear;

}  // namespace tenon
