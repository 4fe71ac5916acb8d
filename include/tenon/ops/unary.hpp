#pragma once

#include "tenon/ndarray.hpp"

// Each works on every element of x, which is floating unless it says otherwise, and gives its shape
// and layout. `tanh` is among the activations.

namespace tenon {

/// e to the power x.
TENON_API NDArray exp(const NDArray& x, const Output& out = {});

/// The natural logarithm.
TENON_API NDArray log(const NDArray& x, const Output& out = {});

/// exp(x) - 1, accurate near 0 too.
TENON_API NDArray expm1(const NDArray& x, const Output& out = {});

/// log(1 + x), accurate near 0 too.
TENON_API NDArray log1p(const NDArray& x, const Output& out = {});

/// The logarithm to the base 2.
TENON_API NDArray log2(const NDArray& x, const Output& out = {});

/// The logarithm to the base 10.
TENON_API NDArray log10(const NDArray& x, const Output& out = {});

/// The square root.
TENON_API NDArray sqrt(const NDArray& x, const Output& out = {});

/// 1 / sqrt(x).
TENON_API NDArray rsqrt(const NDArray& x, const Output& out = {});

/// x * x, for integers too.
TENON_API NDArray square(const NDArray& x, const Output& out = {});

/// 1 / x.
TENON_API NDArray reciprocal(const NDArray& x, const Output& out = {});

/// The error function.
TENON_API NDArray erf(const NDArray& x, const Output& out = {});

/// -x, for integers too.
TENON_API NDArray negative(const NDArray& x, const Output& out = {});

/// |x|, for integers too.
TENON_API NDArray abs(const NDArray& x, const Output& out = {});

/// -1, 0 or 1, for integers too; 0 for NaN.
TENON_API NDArray sign(const NDArray& x, const Output& out = {});

/// The nearest whole number that is not above x; integers stay as they are.
TENON_API NDArray floor(const NDArray& x, const Output& out = {});

/// The nearest whole number that is not below x; integers stay as they are.
TENON_API NDArray ceil(const NDArray& x, const Output& out = {});

/// The nearest whole number, ties to even; integers stay as they are.
TENON_API NDArray round(const NDArray& x, const Output& out = {});

/// The nearest whole number towards zero; integers stay as they are.
TENON_API NDArray trunc(const NDArray& x, const Output& out = {});

/// The sine of x radians.
TENON_API NDArray sin(const NDArray& x, const Output& out = {});

/// The cosine of x radians.
TENON_API NDArray cos(const NDArray& x, const Output& out = {});

/// The tangent of x radians.
TENON_API NDArray tan(const NDArray& x, const Output& out = {});

/// The inverse sine.
TENON_API NDArray asin(const NDArray& x, const Output& out = {});

/// The inverse cosine.
TENON_API NDArray acos(const NDArray& x, const Output& out = {});

/// The inverse tangent.
TENON_API NDArray atan(const NDArray& x, const Output& out = {});

/// The hyperbolic sine.
TENON_API NDArray sinh(const NDArray& x, const Output& out = {});

/// The hyperbolic cosine.
TENON_API NDArray cosh(const NDArray& x, const Output& out = {});

/// The inverse hyperbolic sine.
TENON_API NDArray asinh(const NDArray& x, const Output& out = {});

/// The inverse hyperbolic cosine.
TENON_API NDArray acosh(const NDArray& x, const Output& out = {});

/// The inverse hyperbolic tangent.
TENON_API NDArray atanh(const NDArray& x, const Output& out = {});

/// Whether each element, of any dtype, is NaN, as bool.
TENON_API NDArray is_nan(const NDArray& x, const Output& out = {});

/// Whether each element, of any dtype, is infinite, as bool.
TENON_API NDArray is_inf(const NDArray& x, const Output& out = {});

/// Whether each element, of any dtype, is neither NaN nor infinite, as bool.
TENON_API NDArray isfinite(const NDArray& x, const Output& out = {});

/// `is_nan` under NumPy's name.
TENON_API NDArray isnan(const NDArray& x, const Output& out = {});

/// `is_inf` under NumPy's name.
TENON_API NDArray isinf(const NDArray& x, const Output& out = {});

/// Whether each element, of any dtype, is zero, as bool.
TENON_API NDArray logical_not(const NDArray& x, const Output& out = {});

/// Flips every bit of an integer or bool array.
TENON_API NDArray bitwise_not(const NDArray& x, const Output& out = {});

inline NDArray operator-(const NDArray& x) { return negative(x); }
inline NDArray operator!(const NDArray& x) { return logical_not(x); }
inline NDArray operator~(const NDArray& x) { return bitwise_not(x); }

}  // namespace tenon
