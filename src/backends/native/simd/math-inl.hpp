// Vector functions of f32 lanes, right on NaN and infinity. Include it after <hwy/highway.h>, and
// call as in `math::exp(d, x)`. The polynomials are minimax fits on the ranges that they name.

#if defined(TENON_NATIVE_MATH_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_NATIVE_MATH_INL_HPP
#undef TENON_NATIVE_MATH_INL_HPP
#else
#define TENON_NATIVE_MATH_INL_HPP
#endif

#include <hwy/highway.h>

#include "ops/activation_constants.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE::math {

namespace hn = hwy::HWY_NAMESPACE;

/// first + x * (second + x * ...).
template <class D, class V, class... Rest>
HWY_INLINE V polynomial(D d, V x, float first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0)
    return hn::Set(d, first);
  else
    return hn::MulAdd(polynomial(d, x, rest...), x, hn::Set(d, first));
}

/// Unlike hn::Max and hn::Min, these keep a NaN in x on every target.
template <class V>
HWY_INLINE V at_least(V x, V low) {
  return hn::IfThenElse(hn::Lt(x, low), low, x);
}
template <class V>
HWY_INLINE V at_most(V x, V high) {
  return hn::IfThenElse(hn::Gt(x, high), high, x);
}

template <class D, class V>
HWY_INLINE V relu(D d, V x) {
  return hn::IfThenZeroElse(hn::Lt(x, hn::Zero(d)), x);
}

/// exp(x - n log 2) for the nearest whole n, which is left in the low bits of `exponent`.
template <class D, class V>
HWY_INLINE V exp_of_rest(D d, V x, V& exponent) {
  const V rounder = hn::Set(d, 0x1.8p23F);
  exponent = hn::MulAdd(x, hn::Set(d, 1.44269504F), rounder);
  const V n = hn::Sub(exponent, rounder);
  // The first part of log 2 is short enough for its product to be exact.
  const V rest =
      hn::NegMulAdd(n, hn::Set(d, 1.42860677e-6F), hn::NegMulAdd(n, hn::Set(d, 0x1.62e4p-1F), x));
  return polynomial(d, rest, 1.0F, 1.0F, 0.499992311F, 0.166671157F, 0.0418903753F, 0.0083125541F);
}

/// 2^n, for n in [-126, 127] in the low nine bits of each integer.
template <class D, class Integers>
HWY_INLINE hn::Vec<D> power_of_two(D d, Integers n) {
  return hn::BitCast(d, hn::ShiftLeft<23>(hn::Add(n, hn::Set(hn::RebindToSigned<D>(), 127))));
}

/// exp(x) for x up to 88, within 3 units in the last place. It gives 0 for a denormal result, and
/// is the faster choice for softmax.
template <class D, class V>
HWY_INLINE V exp_bounded(D d, V x) {
  V exponent;
  const V rest = exp_of_rest(d, x, exponent);
  const V scale = power_of_two(d, hn::BitCast(hn::RebindToSigned<D>(), exponent));
  return hn::IfThenZeroElse(hn::Lt(x, hn::Set(d, -87.3365F)), hn::Mul(rest, scale));
}

/// exp(x) for any x.
template <class D, class V>
HWY_INLINE V exp(D d, V x) {
  const hn::RebindToSigned<D> di;
  V exponent;
  const V rest = exp_of_rest(d, at_most(at_least(x, hn::Set(d, -105)), hn::Set(d, 89)), exponent);
  // Two factors reach both denormals and infinity.
  const auto n = hn::BitCast(di, exponent);
  const auto half = hn::ShiftRight<1>(n);
  return hn::Mul(hn::Mul(rest, power_of_two(d, half)), power_of_two(d, hn::Sub(n, half)));
}

/// exp(x) - 1, accurate near 0 too.
template <class D, class V>
HWY_INLINE V expm1(D d, V x) {
  const V series = hn::Mul(x, polynomial(d, x, 1.0F, 0.49999997F, 0.166665435F, 0.0416672006F,
                                         0.00836655218F, 0.00138825376F));
  return hn::IfThenElse(hn::Lt(hn::Abs(x), hn::Set(d, 0.3467F)), series,
                        hn::Sub(math::exp(d, x), hn::Set(d, 1)));
}

/// exp(-|x|), which never overflows.
template <class D, class V>
HWY_INLINE V decay(D d, V x) {
  return exp_bounded(d, hn::Or(x, hn::SignBit(d)));
}

template <class D, class V>
HWY_INLINE V sigmoid(D d, V x) {
  const V one = hn::Set(d, 1);
  const V small = decay(d, x);
  return hn::Div(hn::IfThenElse(hn::Lt(x, hn::Zero(d)), small, one), hn::Add(one, small));
}

template <class D, class V>
HWY_INLINE V tanh(D d, V x) {
  const V one = hn::Set(d, 1);
  const V series = hn::Mul(x, polynomial(d, hn::Mul(x, x), 1.0F, -0.333332837F, 0.133314908F,
                                         -0.0537434444F, 0.0206504017F, -0.00571682258F));
  const V small = decay(d, hn::Add(x, x));
  const V far = hn::CopySign(hn::Div(hn::Sub(one, small), hn::Add(one, small)), x);
  return hn::IfThenElse(hn::Lt(hn::Abs(x), hn::Set(d, 0.625F)), series, far);
}

/// The standard normal probability of lying above |x|, within 2e-7.
template <class D, class V>
HWY_INLINE V normal_tail(D d, V x) {
  // The logarithm is fitted up to 9, and beyond that falls steadily towards -infinity.
  return exp_bounded(d, polynomial(d, hn::Abs(x), -0.693147004F, -0.797894359F, -0.31822139F,
                                   -0.0366284214F, 0.0052457829F, -0.000358456193F,
                                   -2.36343531e-05F, 6.21073377e-06F, -3.18599632e-07F));
}

template <class D, class V>
HWY_INLINE V normal_cdf(D d, V x) {
  const V tail = normal_tail(d, x);
  return hn::IfThenElse(hn::Lt(x, hn::Zero(d)), tail, hn::Sub(hn::Set(d, 1), tail));
}

template <class D, class V>
HWY_INLINE V erf(D d, V x) {
  const V one = hn::Set(d, 1);
  const V series =
      hn::Mul(x, polynomial(d, hn::Mul(x, x), 1.12837911F, -0.37612626F, 0.112835854F,
                            -0.0268538091F, 0.00518832169F, -0.000801013666F, 7.85365264e-05F));
  const V tail = normal_tail(d, hn::Mul(x, hn::Set(d, 1.41421356F)));
  const V far = hn::CopySign(hn::NegMulAdd(hn::Set(d, 2), tail, one), x);
  return hn::IfThenElse(hn::Lt(hn::Abs(x), one), series, far);
}

template <class D, class V>
HWY_INLINE V gelu(D d, V x) {
  return hn::Mul(x, normal_cdf(d, x));
}

/// What gelu_tanh multiplies x by.
template <class D, class V>
HWY_INLINE V gelu_gate(D d, V x) {
  return sigmoid(d, hn::Mul(x, polynomial(d, hn::Mul(x, x), gelu_linear, gelu_cubic)));
}

}  // namespace tenon::native::HWY_NAMESPACE::math
HWY_AFTER_NAMESPACE();

#endif
