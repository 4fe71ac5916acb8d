#include "backends/native/elementwise/vector_loops.hpp"

#include <cmath>
#include <limits>
#include <type_traits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/native/elementwise/vector_loops.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// Per-target headers follow highway.h.
#include <hwy/contrib/math/math-inl.h>

#include "backends/native/simd/lanes-inl.hpp"
#include "backends/native/simd/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE {
namespace {

constexpr hn::RebindToSigned<D> integers;
constexpr hn::Rebind<uint8_t, D> bytes;

struct Operands {
  V a, b, c, alpha, beta;
};
using At = const Operands&;

using HWY_NAMESPACE::load;

HWY_INLINE V load(const uint8_t* from, int64_t count) {
  const auto flags = count == lanes ? hn::LoadU(bytes, from) : hn::LoadN(bytes, from, count);
  return hn::ConvertTo(d, hn::PromoteTo(integers, flags));
}

HWY_INLINE void put(V values, void* out, int64_t position, int64_t count) {
  store(values, static_cast<float*>(out) + position, count);
}

HWY_INLINE void put(M mask, void* out, int64_t position, int64_t count) {
  uint8_t* to = static_cast<uint8_t*>(out) + position;
  const auto ones = hn::IfThenElseZero(hn::RebindMask(integers, mask), hn::Set(integers, 1));
  if (count == lanes)
    hn::StoreU(hn::DemoteTo(bytes, ones), bytes, to);
  else
    hn::StoreN(hn::DemoteTo(bytes, ones), bytes, to, count);
}

/// Reads an input. One that repeats is read from a copy at a position that is masked to 0, so that
/// one loop serves every combination.
template <class T>
class Reader {
 public:
  HWY_INLINE Reader(const Stretch& stretch, size_t index)
      : data_(static_cast<const T*>(stretch.in[index])) {
    if (!stretch.repeats[index]) return;
    hn::StoreU(hn::Set(hn::Rebind<T, D>(), *data_), hn::Rebind<T, D>(), copies_);
    data_ = copies_;
    mask_ = 0;
  }
  HWY_INLINE V at(int64_t position, int64_t count) const {
    return load(data_ + (position & mask_), count);
  }

 private:
  const T* data_;
  int64_t mask_ = -1;
  alignas(64) T copies_[lanes];
};

template <class Formula, size_t Inputs, class First>
HWY_FLATTEN void loop(const Stretch& stretch) {
  const Reader<First> a(stretch, 0);
  // An input that the formula lacks is the first again, and is optimised away.
  const Reader<float> b(stretch, Inputs > 1 ? 1 : 0);
  const Reader<float> c(stretch, Inputs > 2 ? 2 : 0);
  const V alpha = hn::Set(d, stretch.alpha);
  const V beta = hn::Set(d, stretch.beta);
  void* out = stretch.out;
  for_vectors(stretch.count, [&](int64_t i, int64_t count) HWY_ATTR {
    const Operands operands{a.at(i, count), b.at(i, count), c.at(i, count), alpha, beta};
    put(Formula{}(operands), out, i, count);
  });
}

template <size_t Inputs, class First = float, class Formula>
constexpr VectorLoop row(std::string_view name, int cost, Formula /*unused*/) {
  return {name, loop<Formula, Inputs, First>, cost};
}

HWY_INLINE V pick(M mask, V yes, V no) { return hn::IfThenElse(mask, yes, no); }
HWY_INLINE V only(M mask, V yes) { return hn::IfThenElseZero(mask, yes); }
HWY_INLINE M positive(V x) { return x > all(0); }
HWY_INLINE M truth(V x) { return hn::Not(x == all(0)); }
HWY_INLINE V clipped(V x, V low, V high) { return math::at_most(math::at_least(x, low), high); }

template <class Scalar>
HWY_NOINLINE V lane_by_lane(V a, V b, Scalar scalar) {
  float first[lanes];
  float second[lanes];
  hn::StoreU(a, d, first);
  hn::StoreU(b, d, second);
  for (int64_t i = 0; i < lanes; ++i) {
    if constexpr (std::is_invocable_v<Scalar, float>)
      first[i] = scalar(first[i]);
    else
      first[i] = scalar(first[i], second[i]);
  }
  return hn::LoadU(d, first);
}

/// `fast`, unless a lane of x lies outside the open range on which it is valid.
HWY_INLINE V within(V x, double low, double high, V fast, float (*exact)(float)) {
  return hn::AllTrue(d, hn::And(x > all(low), x < all(high))) ? fast : lane_by_lane(x, x, exact);
}

HWY_INLINE V power(V base, V exponent) {
  if (hn::AllTrue(d, exponent == all(2))) return base * base;
  if (hn::AllTrue(d, exponent == all(3))) return base * base * base;
  if (hn::AllTrue(d, exponent == all(1))) return base;
  if (hn::AllTrue(d, hn::And(exponent == all(0.5), positive(base)))) return hn::Sqrt(base);
  return lane_by_lane(base, exponent, powf);
}

HWY_INLINE V softplus(V x) { return math::relu(d, x) + hn::Log1p(d, math::decay(d, x)); }

/// tanh(softplus(x)), as a ratio of polynomials in exp(-|x|).
HWY_INLINE V mish_gate(V x) {
  const V e = math::decay(d, x);
  const V top = pick(positive(x), all(1) + e + e, e * (e + all(2)));
  return top / (top + all(2) * pick(positive(x), e * e, all(1)));
}

constexpr double huge = std::numeric_limits<float>::max();
constexpr double turns = 1000;  // Beyond this, reducing an angle takes more digits.

// In a backward operator, a is dy and b is the saved array.
// clang-format off
constexpr VectorLoop loops[] = {
    row<1>("relu", 1, [](At v) HWY_ATTR { return math::relu(d, v.a); }),
    row<2>("relu_backward", 1, [](At v) HWY_ATTR { return pick(v.b <= all(0), all(0), v.a); }),
    row<1>("leaky_relu", 1, [](At v) HWY_ATTR { return pick(positive(v.a), v.a, v.a * v.alpha); }),
    row<2>("leaky_relu_backward", 1, [](At v) HWY_ATTR {
      return pick(positive(v.b), v.a, v.a * v.alpha);
    }),
    row<1>("elu", 4, [](At v) HWY_ATTR {
      return pick(positive(v.a), v.a, v.alpha * math::expm1(d, v.a));
    }),
    row<2>("elu_backward", 4, [](At v) HWY_ATTR {
      return pick(positive(v.b), v.a, v.a * v.alpha * math::decay(d, v.b));
    }),
    row<1>("selu", 4, [](At v) HWY_ATTR {
      return all(selu_scale) * pick(positive(v.a), v.a, all(selu_alpha) * math::expm1(d, v.a));
    }),
    row<2>("selu_backward", 4, [](At v) HWY_ATTR {
      const V slope = pick(positive(v.b), all(1), all(selu_alpha) * math::decay(d, v.b));
      return v.a * (all(selu_scale) * slope);
    }),
    row<1>("celu", 4, [](At v) HWY_ATTR {
      return pick(positive(v.a), v.a, v.alpha * math::expm1(d, v.a / v.alpha));
    }),
    row<2>("celu_backward", 4, [](At v) HWY_ATTR {
      return pick(positive(v.b), v.a, v.a * math::exp(d, v.b / v.alpha));
    }),
    row<1>("gelu", 4, [](At v) HWY_ATTR { return math::gelu(d, v.a); }),
    row<2>("gelu_backward", 6, [](At v) HWY_ATTR {
      const V density = all(normal_peak) * math::exp_bounded(d, all(-0.5) * v.b * v.b);
      return v.a * (math::normal_cdf(d, v.b) + v.b * density);
    }),
    row<1>("gelu_tanh", 4, [](At v) HWY_ATTR { return v.a * math::gelu_gate(d, v.a); }),
    row<2>("gelu_tanh_backward", 6, [](At v) HWY_ATTR {
      // The slopes at x and -x add up to 1, and nothing cancels on the negative side.
      const V x = hn::Neg(hn::Abs(v.b));
      const V gate = math::gelu_gate(d, x);
      const V part = x * gate * (all(1) - gate);
      const V slope = gate + part * all(gelu_linear) + part * x * x * all(3 * gelu_cubic);
      return v.a * pick(positive(v.b), all(1) - slope, slope);
    }),
    row<1>("silu", 4, [](At v) HWY_ATTR { return v.a * math::sigmoid(d, v.a); }),
    row<2>("silu_backward", 4, [](At v) HWY_ATTR {
      const V gate = math::sigmoid(d, v.b);
      return v.a * gate * (all(1) + v.b * (all(1) - gate));
    }),
    row<1>("sigmoid", 4, [](At v) HWY_ATTR { return math::sigmoid(d, v.a); }),
    row<2>("sigmoid_backward", 1, [](At v) HWY_ATTR { return v.a * (all(1) - v.b) * v.b; }),
    row<1>("tanh", 4, [](At v) HWY_ATTR { return math::tanh(d, v.a); }),
    row<2>("tanh_backward", 1, [](At v) HWY_ATTR { return v.a * (all(1) - v.b * v.b); }),
    row<1>("softplus", 8, [](At v) HWY_ATTR { return softplus(v.alpha * v.a) / v.alpha; }),
    row<2>("softplus_backward", 4, [](At v) HWY_ATTR {
      return v.a * math::sigmoid(d, v.alpha * v.b);
    }),
    row<1>("softsign", 2, [](At v) HWY_ATTR { return v.a / (all(1) + hn::Abs(v.a)); }),
    row<2>("softsign_backward", 2, [](At v) HWY_ATTR {
      const V divisor = all(1) + hn::Abs(v.b);
      return v.a / divisor / divisor;
    }),
    row<1>("mish", 4, [](At v) HWY_ATTR { return v.a * mish_gate(v.a); }),
    row<2>("mish_backward", 6, [](At v) HWY_ATTR {
      const V gate = mish_gate(v.b);
      return v.a * (gate + v.b * math::sigmoid(d, v.b) * (all(1) - gate * gate));
    }),
    row<1>("hard_sigmoid", 1, [](At v) HWY_ATTR {
      return clipped(v.alpha * v.a + v.beta, all(0), all(1));
    }),
    row<2>("hard_sigmoid_backward", 1, [](At v) HWY_ATTR {
      const V line = v.alpha * v.b + v.beta;
      return only(hn::And(positive(line), line < all(1)), v.a * v.alpha);
    }),
    row<1>("hard_swish", 1, [](At v) HWY_ATTR {
      return v.a * (clipped(v.a + all(3), all(0), all(6)) * all(1.0 / 6));
    }),
    row<2>("hard_swish_backward", 1, [](At v) HWY_ATTR {
      const V between = v.a * (v.b * all(1.0 / 3) + all(0.5));
      return pick(v.b <= all(-3), all(0), pick(v.b >= all(3), v.a, between));
    }),
    row<1>("clip", 1, [](At v) HWY_ATTR { return clipped(v.a, v.alpha, v.beta); }),
    row<2>("clip_backward", 1, [](At v) HWY_ATTR {
      return only(hn::And(v.b > v.alpha, v.b < v.beta), v.a);
    }),

    row<1>("exp", 4, [](At v) HWY_ATTR { return math::exp(d, v.a); }),
    row<1>("log", 4, [](At v) HWY_ATTR { return within(v.a, 0, huge, hn::Log(d, v.a), logf); }),
    row<1>("sqrt", 2, [](At v) HWY_ATTR { return hn::Sqrt(v.a); }),
    row<1>("reciprocal", 2, [](At v) HWY_ATTR { return all(1) / v.a; }),
    row<1>("erf", 4, [](At v) HWY_ATTR { return math::erf(d, v.a); }),
    row<1>("negative", 1, [](At v) HWY_ATTR { return hn::Neg(v.a); }),
    row<1>("abs", 1, [](At v) HWY_ATTR { return hn::Abs(v.a); }),
    row<1>("sign", 1, [](At v) HWY_ATTR {
      return pick(positive(v.a), all(1), only(v.a < all(0), all(-1)));
    }),
    row<1>("floor", 1, [](At v) HWY_ATTR { return hn::Floor(v.a); }),
    row<1>("ceil", 1, [](At v) HWY_ATTR { return hn::Ceil(v.a); }),
    row<1>("round", 1, [](At v) HWY_ATTR { return hn::Round(v.a); }),
    row<1>("sin", 4, [](At v) HWY_ATTR {
      return within(v.a, -turns, turns, hn::Sin(d, v.a), sinf);
    }),
    row<1>("cos", 4, [](At v) HWY_ATTR {
      return within(v.a, -turns, turns, hn::Cos(d, v.a), cosf);
    }),
    row<1>("tan", 8, [](At v) HWY_ATTR {
      return within(v.a, -turns, turns, hn::Sin(d, v.a) / hn::Cos(d, v.a), tanf);
    }),
    row<1>("asin", 4, [](At v) HWY_ATTR { return within(v.a, -1, 1, hn::Asin(d, v.a), asinf); }),
    row<1>("acos", 4, [](At v) HWY_ATTR { return within(v.a, -1, 1, hn::Acos(d, v.a), acosf); }),
    row<1>("atan", 4, [](At v) HWY_ATTR {
      return within(v.a, -huge, huge, hn::Atan(d, v.a), atanf);
    }),
    row<1>("sinh", 6, [](At v) HWY_ATTR { return within(v.a, -80, 80, hn::Sinh(d, v.a), sinhf); }),
    row<1>("cosh", 4, [](At v) HWY_ATTR {
      const V e = math::decay(d, v.a);
      return within(v.a, -80, 80, all(0.5) * e + all(0.5) / e, coshf);
    }),
    row<1>("asinh", 8, [](At v) HWY_ATTR {
      return within(v.a, -huge, huge, hn::Asinh(d, v.a), asinhf);
    }),
    row<1>("acosh", 8, [](At v) HWY_ATTR {
      return within(v.a, 1, huge, hn::Acosh(d, v.a), acoshf);
    }),
    row<1>("atanh", 8, [](At v) HWY_ATTR { return within(v.a, -1, 1, hn::Atanh(d, v.a), atanhf); }),
    row<1>("is_nan", 1, [](At v) HWY_ATTR { return hn::IsNaN(v.a); }),
    row<1>("is_inf", 1, [](At v) HWY_ATTR { return hn::IsInf(v.a); }),
    row<1>("logical_not", 1, [](At v) HWY_ATTR { return v.a == all(0); }),

    row<2>("add", 1, [](At v) HWY_ATTR { return v.a + v.b; }),
    row<2>("subtract", 1, [](At v) HWY_ATTR { return v.a - v.b; }),
    row<2>("multiply", 1, [](At v) HWY_ATTR { return v.a * v.b; }),
    row<2>("divide", 2, [](At v) HWY_ATTR { return v.a / v.b; }),
    row<2>("pow", 8, [](At v) HWY_ATTR { return power(v.a, v.b); }),
    row<2>("minimum", 1, [](At v) HWY_ATTR {
      return pick(hn::Or(v.a < v.b, hn::IsNaN(v.a)), v.a, v.b);
    }),
    row<2>("maximum", 1, [](At v) HWY_ATTR {
      return pick(hn::Or(v.a > v.b, hn::IsNaN(v.a)), v.a, v.b);
    }),
    row<2>("prelu", 1, [](At v) HWY_ATTR { return pick(positive(v.a), v.a, v.a * v.b); }),
    row<2>("equal", 1, [](At v) HWY_ATTR { return v.a == v.b; }),
    row<2>("not_equal", 1, [](At v) HWY_ATTR { return hn::Not(v.a == v.b); }),
    row<2>("less", 1, [](At v) HWY_ATTR { return v.a < v.b; }),
    row<2>("less_equal", 1, [](At v) HWY_ATTR { return v.a <= v.b; }),
    row<2>("greater", 1, [](At v) HWY_ATTR { return v.a > v.b; }),
    row<2>("greater_equal", 1, [](At v) HWY_ATTR { return v.a >= v.b; }),
    row<3, uint8_t>("where", 1, [](At v) HWY_ATTR { return pick(truth(v.a), v.b, v.c); }),
};
// clang-format on

VectorLoop find_loop(std::string_view name) {
  for (const VectorLoop& candidate : loops) {
    if (candidate.name == name) return candidate;
  }
  return {};
}

}  // namespace
}  // namespace tenon::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::native {

HWY_EXPORT(find_loop);

VectorLoop find_vector_loop(std::string_view name) { return HWY_DYNAMIC_DISPATCH(find_loop)(name); }

}  // namespace tenon::native
#endif
