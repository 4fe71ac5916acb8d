// Vector functions of f32 or f64 lanes, right on NaN and infinity. Include it after
// <hwy/highway.h>, and call as in `math::exp(d, x)`. The polynomials for f32 are minimax fits on
// the ranges that they name; those for f64 are Taylor series unless they say otherwise.

#if defined(TENON_NATIVE_MATH_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_NATIVE_MATH_INL_HPP
#undef TENON_NATIVE_MATH_INL_HPP
#else
#define TENON_NATIVE_MATH_INL_HPP
#endif

#include <hwy/highway.h>

#include <numbers>

#include "ops/activation_constants.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE::math {

namespace hn = hwy::HWY_NAMESPACE;

template <class D>
inline constexpr bool is_f64 = std::is_same_v<hn::TFromD<D>, double>;

/// first + x * (second + x * ...).
template <class D, class V, class... Rest>
HWY_INLINE V polynomial(D d, V x, hn::TFromD<D> first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0)
    return hn::Set(d, first);
  else
    return hn::MulAdd(polynomial(d, x, rest...), x, hn::Set(d, first));
}

/// The sum over k from `First` to `Last` of x^(k - First) / k!.
template <int First, int Last, class D, class V>
HWY_INLINE V exp_series(D d, V x, double coefficient = 1) {
  if constexpr (First == Last)
    return hn::Set(d, coefficient);
  else
    return hn::MulAdd(exp_series<First + 1, Last>(d, x, coefficient / (First + 1)), x,
                      hn::Set(d, coefficient));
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
  const V rounder = hn::Set(d, is_f64<D> ? 0x1.8p52 : 0x1.8p23);
  exponent = hn::MulAdd(x, hn::Set(d, std::numbers::log2e), rounder);
  const V n = hn::Sub(exponent, rounder);
  // The first part of log 2 is short enough for its product to be exact.
  const V high = hn::Set(d, is_f64<D> ? 0x1.62e42feep-1 : 0x1.62e4p-1);
  const V low = hn::Set(d, is_f64<D> ? 1.90821492927058770002e-10 : 1.42860677e-6);
  const V rest = hn::NegMulAdd(n, low, hn::NegMulAdd(n, high, x));
  if constexpr (is_f64<D>)
    return exp_series<0, 13>(d, rest);
  else
    return polynomial(d, rest, 1, 1, 0.499992311F, 0.166671157F, 0.0418903753F, 0.0083125541F);
}

/// 2^n for a normal result, where the bits above the exponent's width in n do not count.
template <class D, class Words>
HWY_INLINE hn::Vec<D> power_of_two(D d, Words n) {
  const auto biased = hn::Add(n, hn::Set(hn::RebindToUnsigned<D>(), is_f64<D> ? 1023 : 127));
  return hn::BitCast(d, hn::ShiftLeft<hwy::MantissaBits<hn::TFromD<D>>()>(biased));
}

/// exp(x) for x up to 88, within 3 units in the last place. It gives 0 for a denormal result, and
/// is the faster choice for softmax.
template <class D, class V>
HWY_INLINE V exp_bounded(D d, V x) {
  V exponent;
  const V rest = exp_of_rest(d, x, exponent);
  const V scale = power_of_two(d, hn::BitCast(hn::RebindToUnsigned<D>(), exponent));
  const V lowest = hn::Set(d, is_f64<D> ? -708.3964185322641 : -87.3365);
  return hn::IfThenZeroElse(hn::Lt(x, lowest), hn::Mul(rest, scale));
}

/// exp(x) for any x.
template <class D, class V>
HWY_INLINE V exp(D d, V x) {
  const V held =
      at_most(at_least(x, hn::Set(d, is_f64<D> ? -746 : -105)), hn::Set(d, is_f64<D> ? 710 : 89));
  V exponent;
  const V rest = exp_of_rest(d, held, exponent);
  // Two factors reach both denormals and infinity.
  const auto n = hn::BitCast(hn::RebindToUnsigned<D>(), exponent);
  const auto half = hn::ShiftRight<1>(n);
  return hn::Mul(hn::Mul(rest, power_of_two(d, half)), power_of_two(d, hn::Sub(n, half)));
}

/// exp(x) - 1, accurate near 0 too.
template <class D, class V>
HWY_INLINE V expm1(D d, V x) {
  V series;
  if constexpr (is_f64<D>) {
    series = exp_series<1, 13>(d, x);
  } else {
    series = polynomial(d, x, 1, 0.49999997F, 0.166665435F, 0.0416672006F, 0.00836655218F,
                        0.00138825376F);
  }
  return hn::IfThenElse(hn::Lt(hn::Abs(x), hn::Set(d, 0.3467F)), hn::Mul(x, series),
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
  if constexpr (is_f64<D>) {
    const V below = math::expm1(d, hn::Or(hn::Add(x, x), hn::SignBit(d)));
    return hn::CopySign(hn::Div(below, hn::Add(below, hn::Set(d, 2))), x);
  }
  const V one = hn::Set(d, 1);
  const V series = hn::Mul(x, polynomial(d, hn::Mul(x, x), 1.0F, -0.333332837F, 0.133314908F,
                                         -0.0537434444F, 0.0206504017F, -0.00571682258F));
  const V small = decay(d, hn::Add(x, x));
  const V far = hn::CopySign(hn::Div(hn::Sub(one, small), hn::Add(one, small)), x);
  return hn::IfThenElse(hn::Lt(hn::Abs(x), hn::Set(d, 0.625F)), series, far);
}

/// The standard normal probability of lying above |x|, in f32 within 2e-7.
template <class D, class V>
HWY_INLINE V normal_tail(D d, V x) {
  if constexpr (is_f64<D>) {
    // A Chebyshev fit to the tail over the density, up to 39, where that turns to zero.
    const V inverse = hn::Div(hn::Set(d, 1), hn::Add(hn::Abs(x), hn::Set(d, 5)));
    const V ratio =
        polynomial(d, hn::NegMulAdd(inverse, hn::Set(d, 10), hn::Set(d, 1)), 0.769193049750063,
                   -0.6653825028900567, 0.49530561596997413, -0.3135331566712971,
                   0.1650203661705007, -0.06911863870647982, 0.020795066797569855,
                   -0.002993376769094473, -0.0007978693748911934, 0.000544899062695852,
                   -5.937586616736071e-05, -4.9762853165030135e-05, 1.668170360977268e-05,
                   3.981182741532577e-06, -2.7703209441469523e-06, -3.374965203524632e-07,
                   4.3443907263764586e-07, 4.375841598285575e-08, -6.667529339227571e-08,
                   -1.0618274174239376e-08, 7.630410417873182e-09, 2.224938767716443e-09);
    return exp_bounded(d, hn::Set(d, -0.5) * x * x) * (ratio * inverse);
  }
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
  const V square = hn::Mul(x, x);
  V series;
  if constexpr (is_f64<D>) {
    series =
        hn::Set(d, 2 * std::numbers::inv_sqrtpi) *
        polynomial(d, square, 1, -1.0 / 3, 1.0 / 10, -1.0 / 42, 1.0 / 216, -1.0 / 1320, 1.0 / 9360,
                   -1.0 / 75600, 1.0 / 685440, -1.0 / 6894720, 1.0 / 76204800, -1.0 / 918086400);
  } else {
    series = polynomial(d, square, 1.12837911F, -0.37612626F, 0.112835854F, -0.0268538091F,
                        0.00518832169F, -0.000801013666F, 7.85365264e-05F);
  }
  const V tail = normal_tail(d, hn::Mul(x, hn::Set(d, std::numbers::sqrt2)));
  const V far = hn::CopySign(hn::NegMulAdd(hn::Set(d, 2), tail, hn::Set(d, 1)), x);
  const auto is_near = hn::Lt(hn::Abs(x), hn::Set(d, is_f64<D> ? 0.5 : 1));
  return hn::IfThenElse(is_near, hn::Mul(x, series), far);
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
