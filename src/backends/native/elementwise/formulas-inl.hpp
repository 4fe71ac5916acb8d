// The parts from which the rows of vector_loops.cpp are written, for vectors of any dtype.

#if defined(TENON_NATIVE_FORMULAS_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_NATIVE_FORMULAS_INL_HPP
#undef TENON_NATIVE_FORMULAS_INL_HPP
#else
#define TENON_NATIVE_FORMULAS_INL_HPP
#endif

#include <hwy/contrib/math/math-inl.h>

#include <cmath>
#include <limits>
#include <numbers>

#include "backends/native/simd/lanes-inl.hpp"
#include "backends/native/simd/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE::formulas {

/// A number in every lane of a vector like `model`.
template <class Vec, class Number>
HWY_INLINE Vec like(Vec /*model*/, Number value) {
  return all<hn::TFromV<Vec>>(value);
}

template <class Mask, class Vec>
HWY_INLINE Vec pick(Mask mask, Vec yes, Vec no) {
  return hn::IfThenElse(mask, yes, no);
}
template <class Mask, class Vec>
HWY_INLINE Vec only(Mask mask, Vec yes) {
  return hn::IfThenElseZero(mask, yes);
}
template <class Vec>
HWY_INLINE auto positive(Vec x) {
  return x > like(x, 0);
}
template <class Vec>
HWY_INLINE auto truth(Vec x) {
  return hn::Not(x == like(x, 0));
}
template <class Vec>
HWY_INLINE auto bits_of(Vec x) {
  return hn::BitCast(hn::RebindToUnsigned<hn::DFromV<Vec>>(), x);
}
template <class Vec>
HWY_INLINE Vec clipped(Vec x, Vec low, Vec high) {
  return math::at_most(math::at_least(x, low), high);
}

template <class T>
using Scalar = T (*)(T, T);

template <class Vec, class Function>
HWY_NOINLINE Vec lane_by_lane(Vec a, Vec b, Function function) {
  using T = hn::TFromV<Vec>;
  T first[lanes_of<T>];
  T second[lanes_of<T>];
  store(a, first);
  store(b, second);
#pragma GCC unroll 1
  for (int64_t i = 0; i < lanes_of<T>; ++i) {
    if constexpr (std::is_invocable_v<Function, T>)
      first[i] = function(first[i]);
    else
      first[i] = static_cast<T>(function(first[i], second[i]));
  }
  return load(first);
}

/// Beyond this, reducing an angle takes more digits.
inline constexpr double turns = 1000;
inline constexpr double huge = std::numeric_limits<float>::max();

/// `fast`, unless a lane of x lies outside the open range on which it is valid.
template <class Vec>
HWY_INLINE Vec within(Vec x, double low, double high, Vec fast,
                      hn::TFromV<Vec> (*exact)(hn::TFromV<Vec>)) {
  const auto is_inside = hn::And(x > like(x, low), x < like(x, high));
  return hn::AllTrue(hn::DFromV<Vec>(), is_inside) ? fast : lane_by_lane(x, x, exact);
}

/// Highway's loses the sign of a zero.
template <class Vec>
HWY_INLINE Vec sine(Vec x) {
  return pick(x == like(x, 0), x, hn::Sin(hn::DFromV<Vec>(), x));
}

/// log(x) * factor. A result that is nearly whole is left to `exact`, so that a power of the base
/// gives its exponent.
template <class Vec>
HWY_INLINE Vec logarithm(Vec x, double factor, hn::TFromV<Vec> (*exact)(hn::TFromV<Vec>)) {
  const Vec fast = hn::Log(hn::DFromV<Vec>(), x) * like(x, factor);
  const Vec noise = hn::Abs(fast) * like(x, 8 * std::numeric_limits<hn::TFromV<Vec>>::epsilon());
  const auto is_clear =
      hn::And(hn::Abs(fast - hn::Round(fast)) >= noise, hn::And(positive(x), x < like(x, huge)));
  return hn::AllTrue(hn::DFromV<Vec>(), is_clear) ? fast : lane_by_lane(x, x, exact);
}

template <class Vec>
HWY_INLINE Vec angle(Vec height, Vec width) {
  constexpr hn::DFromV<Vec> tag;
  const Vec slope = height / width;
  if (!hn::AllTrue(tag, hn::Abs(slope) < like(slope, huge)))
    return lane_by_lane(height, width, Scalar<hn::TFromV<Vec>>(std::atan2));
  const Vec ahead = hn::Atan(tag, slope);
  return pick(positive(width), ahead, ahead + hn::CopySign(like(slope, std::numbers::pi), height));
}

template <class Vec>
HWY_INLINE Vec length(Vec a, Vec b) {
  const Vec sum = hn::MulAdd(a, a, b * b);
  const auto is_ordinary = hn::Or(hn::And(sum > like(a, 0x1p-100), sum < like(a, huge)),
                                  hn::Not(hn::Or(truth(a), truth(b))));
  if (hn::AllTrue(hn::DFromV<Vec>(), is_ordinary)) return hn::Sqrt(sum);
  return lane_by_lane(a, b, Scalar<hn::TFromV<Vec>>(std::hypot));
}

template <class Vec>
HWY_INLINE Vec power(Vec base, Vec exponent) {
  constexpr hn::DFromV<Vec> tag;
  if (hn::AllTrue(tag, exponent == like(base, 2))) return base * base;
  if (hn::AllTrue(tag, exponent == like(base, 3))) return base * base * base;
  if (hn::AllTrue(tag, exponent == like(base, 1))) return base;
  if (hn::AllTrue(tag, hn::And(exponent == like(base, 0.5), positive(base)))) return hn::Sqrt(base);
  return lane_by_lane(base, exponent, Scalar<hn::TFromV<Vec>>(std::pow));
}

template <class Vec>
HWY_INLINE Vec whole_power(Vec base, Vec exponent) {
  const Vec one = like(base, 1);
  // Only 1 and -1 have whole negative powers.
  const auto vanishes =
      hn::And(exponent < like(base, 0), hn::Not(hn::Or(base == one, base == like(base, -1))));
  auto bits = bits_of(hn::IfThenZeroElse(vanishes, exponent));
  auto result = bits_of(one);
  for (auto square = bits_of(base); !hn::AllFalse(hn::DFromV<decltype(bits)>(), truth(bits));
       bits = hn::ShiftRight<1>(bits), square = square * square) {
    result = pick(hn::TestBit(bits, bits_of(one)), result * square, result);
  }
  return hn::IfThenZeroElse(vanishes, hn::BitCast(hn::DFromV<Vec>(), result));
}

/// Rounds towards zero. The CPU traps on a divisor of 0, and on the lowest integer divided by -1.
template <class Vec>
HWY_INLINE Vec whole_quotient(Vec a, Vec b) {
  using T = hn::TFromV<Vec>;
  const auto traps = hn::Or(b == like(b, 0), b == like(b, std::is_signed_v<T> ? -1 : 0));
  return pick(traps, a * b,
              lane_by_lane(a, pick(traps, like(b, 1), b), [](T x, T y) { return x / y; }));
}

/// What is left of a after the whole quotient, with the sign of a.
template <class Vec>
HWY_INLINE Vec truncated_rest(Vec a, Vec b) {
  using T = hn::TFromV<Vec>;
  if constexpr (std::is_integral_v<T>) {
    return only(truth(b), a - whole_quotient(a, b) * b);
  } else {
    // A fused multiply-add gives the rest exactly, once a quotient that rounded up is put right.
    const Vec size = hn::Abs(b);
    Vec count = hn::Floor(hn::Abs(a) / size);
    const auto is_ordinary = hn::And(count < like(a, 0x1p22), hn::IsFinite(b));
    if (!HWY_NATIVE_FMA || !hn::AllTrue(hn::DFromV<Vec>(), is_ordinary))
      return lane_by_lane(a, b, Scalar<T>(std::fmod));
    count = count - only(hn::NegMulAdd(count, size, hn::Abs(a)) < like(a, 0), like(a, 1));
    return hn::CopySign(hn::NegMulAdd(count, size, hn::Abs(a)), a);
  }
}

template <class Vec>
HWY_INLINE Vec floored_rest(Vec a, Vec b) {
  const Vec rest = truncated_rest(a, b);
  const auto signs_differ = hn::Xor(rest < like(a, 0), b < like(a, 0));
  return pick(hn::And(truth(rest), signs_differ), rest + b, rest);
}

template <class Vec>
HWY_INLINE Vec floored_quotient(Vec a, Vec b) {
  const Vec zero = like(a, 0);
  const auto is_above = [&](Vec rest) HWY_ATTR {
    return only(hn::And(truth(rest), hn::Xor(rest < zero, b < zero)), like(a, 1));
  };
  if constexpr (std::is_integral_v<hn::TFromV<Vec>>) {
    const Vec whole = whole_quotient(a, b);
    return only(truth(b), whole - is_above(a - whole * b));
  } else {
    const Vec rest = truncated_rest(a, b);
    const Vec whole = hn::Round((a - rest) / b) - is_above(rest);
    return pick(truth(b), hn::CopySign(whole, a / b), a / b);
  }
}

/// Bytes are multiplied where they lie, as the halves of pairs, which spares Highway's shuffles.
template <class Vec>
HWY_INLINE Vec times(Vec a, Vec b) {
  constexpr hn::DFromV<Vec> tag;
  if constexpr (sizeof(hn::TFromV<Vec>) == 1) {
    constexpr hn::Repartition<uint16_t, hn::DFromV<Vec>> pairs;
    const auto low = hn::Set(pairs, 0xFF);
    const auto x = hn::BitCast(pairs, a);
    const auto y = hn::BitCast(pairs, b);
    return hn::BitCast(tag, ((x * y) & low) | (hn::ShiftRight<8>(x) * hn::AndNot(low, y)));
  } else {
    return a * b;
  }
}

/// No instruction shifts bytes, so they are multiplied by powers of two. Counts are from 0 to 7.
template <bool Left, class Vec>
HWY_INLINE Vec shifted_bytes(Vec a, Vec count) {
  constexpr hn::DFromV<Vec> tag;
  constexpr hn::Repartition<uint8_t, hn::DFromV<Vec>> bytes;
  constexpr hn::Repartition<uint16_t, hn::DFromV<Vec>> pairs;
  alignas(16) static constexpr uint8_t powers[16] = {1, 2, 4, 8, 16, 32, 64, 128};
  const Vec exponent = Left ? count : like(a, 7) - count;
  const Vec factor = hn::TableLookupBytes(hn::LoadDup128(bytes, powers), exponent);
  if constexpr (Left) return times(a, factor);
  const Vec sign = hn::VecFromMask(tag, a < like(a, 0));
  const auto low = hn::Set(pairs, 0xFF);
  const auto x = hn::BitCast(pairs, a ^ sign);
  const auto y = hn::BitCast(pairs, factor);
  const auto even = hn::ShiftRight<7>((x & low) * (y & low));
  const auto odd = hn::ShiftLeft<1>(hn::ShiftRight<8>(x) * hn::ShiftRight<8>(y));
  return hn::BitCast(tag, even | hn::AndNot(low, odd)) ^ sign;
}

/// A count that is negative, or not below the width, shifts everything out.
template <bool Left, class Vec>
HWY_INLINE Vec shifted(Vec a, Vec count) {
  using T = hn::TFromV<Vec>;
  const Vec most = like(a, 8 * sizeof(T) - 1);
  const auto fits = hn::AndNot(most, count) == like(a, 0);
  const Vec held = pick(fits, count, most);
  Vec moved;
  if constexpr (sizeof(T) == 1)
    moved = shifted_bytes<Left>(a, held);
  else
    moved = Left ? hn::Shl(a, held) : hn::Shr(a, held);
  return std::is_signed_v<T> && !Left ? moved : only(fits, moved);
}

template <class Vec>
HWY_INLINE Vec softplus(Vec x) {
  constexpr hn::DFromV<Vec> tag;
  return math::relu(tag, x) + hn::Log1p(tag, math::decay(tag, x));
}

/// tanh(softplus(x)), as a ratio of polynomials in exp(-|x|).
template <class Vec>
HWY_INLINE Vec mish_gate(Vec x) {
  const Vec one = like(x, 1);
  const Vec two = like(x, 2);
  const Vec e = math::decay(hn::DFromV<Vec>(), x);
  const Vec top = pick(positive(x), one + e + e, e * (e + two));
  return top / (top + two * pick(positive(x), e * e, one));
}

}  // namespace tenon::native::HWY_NAMESPACE::formulas
HWY_AFTER_NAMESPACE();

#endif
