#include "backends/native/elementwise/vector_loops.hpp"

#include "runtime/operator/names.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/native/elementwise/vector_loops.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/native/elementwise/formulas-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE::formulas {
namespace {

/// One vector of each input, and the attributes.
template <class Lane>
struct Operands {
  static constexpr TagOf<Lane> d{};

  /// The number in every lane.
  template <class Number>
  HWY_INLINE VecOf<Lane> operator()(Number value) const {
    return all<Lane>(value);
  }

  VecOf<Lane> a, b, c, alpha, beta;
};

/// Reads an input. One that repeats is read from a copy at a position that is masked to 0, so that
/// one loop serves every combination.
template <class T>
class Reader {
 public:
  /// The copies lie outside it, or each store would make the loop load its members again.
  template <size_t Lanes>
  HWY_INLINE Reader(const Stretch& stretch, size_t index, T (&copies)[Lanes])
      : data_(static_cast<const T*>(stretch.in[index])) {
    if (!stretch.repeats[index]) return;
    using Bits = hwy::UnsignedFromSize<sizeof(T)>;
    const hn::FixedTag<Bits, Lanes> tag;
    hn::StoreU(hn::Set(tag, std::bit_cast<Bits>(*data_)), tag, reinterpret_cast<Bits*>(copies));
    data_ = copies;
    mask_ = 0;
  }
  HWY_INLINE const T* at(int64_t position) const { return data_ + (position & mask_); }

 private:
  const T* data_;
  int64_t mask_ = -1;
};

template <class Formula, class T>
constexpr bool gives_bool =
    !std::is_same_v<std::invoke_result_t<Formula, Operands<hn::TFromD<TagOf<T>>>>, VecOf<T>>;

/// Only `where` has three inputs, of which the first is bool.
template <class Formula, size_t Inputs, class T>
HWY_FLATTEN void whole_vectors(const Stretch& stretch) {
  using Lane = hn::TFromD<TagOf<T>>;
  constexpr TagOf<T> tag;
  constexpr hn::RebindToUnsigned<TagOf<T>> words;
  constexpr int64_t width = lanes_of<T>;
  alignas(64) std::conditional_t<Inputs == 3, uint8_t, T> first[width];
  alignas(64) T others[2][width];
  const Reader a(stretch, 0, first);
  // An input that the formula lacks is the first again, and is optimised away.
  const Reader b(stretch, Inputs > 1 ? 1 : 0, others[0]);
  const Reader c(stretch, Inputs > 2 ? 2 : 0, others[1]);
  Operands<Lane> v;
  v.alpha = std::is_integral_v<T> ? v(stretch.alpha.whole) : v(stretch.alpha.real);
  v.beta = std::is_integral_v<T> ? v(stretch.beta.whole) : v(stretch.beta.real);
  void* const out = stretch.out;
  for (int64_t i = 0, count = stretch.count; i < count; i += width) {
    if constexpr (Inputs == 3)
      v.a = hn::BitCast(tag, load_as(words, a.at(i), width));
    else
      v.a = load(a.at(i));
    if constexpr (Inputs > 1) v.b = load(b.at(i));
    if constexpr (Inputs > 2) v.c = load(c.at(i));
    if constexpr (gives_bool<Formula, T>) {
      const auto ones = only(hn::RebindMask(words, Formula{}(v)), hn::Set(words, 1));
      store_as(words, ones, static_cast<uint8_t*>(out) + i, width);
    } else {
      store(Formula{}(v), static_cast<T*>(out) + i);
    }
  }
}

/// The dtypes for which a row has loops. Bool runs as u8.
enum Serves : uint8_t {
  reals = 1,     ///< f32 and f64.
  halves = 2,    ///< Worth it only where converting a tile would take longer than the formula.
  integers = 4,  ///< i8, u8, i32, i64 and u64.
  wrapping = 8,  ///< The same where the sign does not matter, so that i8 runs as u8 and u64 as i64.
  half_bits = 16,  ///< bf16 and f16 as integers.
  numbers = reals | integers,
};

/// The parts of a WholeVectors, with what all dtypes share stored once.
struct Row {
  NameList names;
  int cost;
  size_t inputs;
  bool gives_bool;
  std::array<decltype(WholeVectors::run), dtype_count> loops = {};
  std::array<uint8_t, dtype_count> lanes = {};
};

template <size_t Inputs, int Dtypes = reals, class Formula>
constexpr Row row(NameList names, int cost, Formula /*unused*/) {
  Row made{names, cost, Inputs, false};
  const auto add = [&]<class T>(T /*unused*/, DType dtype) {
    made.gives_bool = gives_bool<Formula, T>;
    made.loops[static_cast<size_t>(dtype)] = whole_vectors<Formula, Inputs, T>;
    made.lanes[static_cast<size_t>(dtype)] = lanes_of<T>;
  };
  if constexpr ((Dtypes & reals) != 0) {
    add(float{}, DType::f32);
    add(double{}, DType::f64);
  }
  if constexpr ((Dtypes & halves) != 0) {
    add(BFloat16{}, DType::bf16);
    add(Float16{}, DType::f16);
  }
  if constexpr ((Dtypes & half_bits) != 0) {
    add(uint16_t{}, DType::bf16);
    add(uint16_t{}, DType::f16);
  }
  if constexpr ((Dtypes & (integers | wrapping)) != 0) {
    add(std::conditional_t<(Dtypes & wrapping) != 0, uint8_t, int8_t>{}, DType::i8);
    add(uint8_t{}, DType::u8);
    add(int32_t{}, DType::i32);
    add(int64_t{}, DType::i64);
    add(std::conditional_t<(Dtypes & wrapping) != 0, int64_t, uint64_t>{}, DType::u64);
  }
  return made;
}

// In a backward operator, a is dy and b is the saved array.
// clang-format off
constexpr Row rows[] = {
    row<1, numbers | halves>("relu", 1, [](auto v) HWY_ATTR { return math::relu(v.d, v.a); }),
    row<2>("relu_backward", 1, [](auto v) HWY_ATTR { return pick(v.b <= v(0), v(0), v.a); }),
    row<1>("leaky_relu", 1, [](auto v) HWY_ATTR {
      return pick(positive(v.a), v.a, v.a * v.alpha);
    }),
    row<2>("leaky_relu_backward", 1, [](auto v) HWY_ATTR {
      return pick(positive(v.b), v.a, v.a * v.alpha);
    }),
    row<1>("elu", 4, [](auto v) HWY_ATTR {
      return pick(positive(v.a), v.a, v.alpha * math::expm1(v.d, v.a));
    }),
    row<2>("elu_backward", 4, [](auto v) HWY_ATTR {
      return pick(positive(v.b), v.a, v.a * v.alpha * math::decay(v.d, v.b));
    }),
    row<1>("selu", 4, [](auto v) HWY_ATTR {
      return v(selu_scale) * pick(positive(v.a), v.a, v(selu_alpha) * math::expm1(v.d, v.a));
    }),
    row<2>("selu_backward", 4, [](auto v) HWY_ATTR {
      const auto slope = pick(positive(v.b), v(1), v(selu_alpha) * math::decay(v.d, v.b));
      return v.a * (v(selu_scale) * slope);
    }),
    row<1>("celu", 4, [](auto v) HWY_ATTR {
      return pick(positive(v.a), v.a, v.alpha * math::expm1(v.d, v.a / v.alpha));
    }),
    row<2>("celu_backward", 4, [](auto v) HWY_ATTR {
      return pick(positive(v.b), v.a, v.a * math::exp(v.d, v.b / v.alpha));
    }),
    row<1>("gelu", 4, [](auto v) HWY_ATTR { return math::gelu(v.d, v.a); }),
    row<2>("gelu_backward", 6, [](auto v) HWY_ATTR {
      const auto density = v(normal_peak) * math::exp_bounded(v.d, v(-0.5) * v.b * v.b);
      return v.a * (math::normal_cdf(v.d, v.b) + v.b * density);
    }),
    row<1>("gelu_tanh", 4, [](auto v) HWY_ATTR { return v.a * math::gelu_gate(v.d, v.a); }),
    row<2>("gelu_tanh_backward", 6, [](auto v) HWY_ATTR {
      // The slopes at x and -x add up to 1, and nothing cancels on the negative side.
      const auto x = hn::Neg(hn::Abs(v.b));
      const auto gate = math::gelu_gate(v.d, x);
      const auto part = x * gate * (v(1) - gate);
      const auto slope = gate + part * v(gelu_linear) + part * x * x * v(3 * gelu_cubic);
      return v.a * pick(positive(v.b), v(1) - slope, slope);
    }),
    row<1>("silu", 4, [](auto v) HWY_ATTR { return v.a * math::sigmoid(v.d, v.a); }),
    row<2>("silu_backward", 4, [](auto v) HWY_ATTR {
      const auto gate = math::sigmoid(v.d, v.b);
      return v.a * gate * (v(1) + v.b * (v(1) - gate));
    }),
    row<1>("sigmoid", 4, [](auto v) HWY_ATTR { return math::sigmoid(v.d, v.a); }),
    row<2>("sigmoid_backward", 1, [](auto v) HWY_ATTR { return v.a * (v(1) - v.b) * v.b; }),
    row<1>("tanh", 4, [](auto v) HWY_ATTR { return math::tanh(v.d, v.a); }),
    row<2>("tanh_backward", 1, [](auto v) HWY_ATTR { return v.a * (v(1) - v.b * v.b); }),
    row<1>("softplus", 8, [](auto v) HWY_ATTR { return softplus(v.alpha * v.a) / v.alpha; }),
    row<2>("softplus_backward", 4, [](auto v) HWY_ATTR {
      return v.a * math::sigmoid(v.d, v.alpha * v.b);
    }),
    row<1>("softsign", 2, [](auto v) HWY_ATTR { return v.a / (v(1) + hn::Abs(v.a)); }),
    row<2>("softsign_backward", 2, [](auto v) HWY_ATTR {
      const auto divisor = v(1) + hn::Abs(v.b);
      return v.a / divisor / divisor;
    }),
    row<1>("mish", 4, [](auto v) HWY_ATTR { return v.a * mish_gate(v.a); }),
    row<2>("mish_backward", 6, [](auto v) HWY_ATTR {
      const auto gate = mish_gate(v.b);
      return v.a * (gate + v.b * math::sigmoid(v.d, v.b) * (v(1) - gate * gate));
    }),
    row<1>("hard_sigmoid", 1, [](auto v) HWY_ATTR {
      return clipped(v.alpha * v.a + v.beta, v(0), v(1));
    }),
    row<2>("hard_sigmoid_backward", 1, [](auto v) HWY_ATTR {
      const auto line = v.alpha * v.b + v.beta;
      return only(hn::And(positive(line), line < v(1)), v.a * v.alpha);
    }),
    row<1>("hard_swish", 1, [](auto v) HWY_ATTR {
      return v.a * (clipped(v.a + v(3), v(0), v(6)) * v(1.0 / 6));
    }),
    row<2>("hard_swish_backward", 1, [](auto v) HWY_ATTR {
      const auto between = v.a * (v.b * v(1.0 / 3) + v(0.5));
      return pick(v.b <= v(-3), v(0), pick(v.b >= v(3), v.a, between));
    }),
    row<1, numbers>("clip", 1, [](auto v) HWY_ATTR { return clipped(v.a, v.alpha, v.beta); }),
    row<2>("clip_backward", 1, [](auto v) HWY_ATTR {
      return only(hn::And(v.b > v.alpha, v.b < v.beta), v.a);
    }),

    row<1>("exp", 4, [](auto v) HWY_ATTR { return math::exp(v.d, v.a); }),
    row<1>("log", 4, [](auto v) HWY_ATTR {
      return within(v.a, 0, huge, hn::Log(v.d, v.a), std::log);
    }),
    row<1>("expm1", 4, [](auto v) HWY_ATTR { return math::expm1(v.d, v.a); }),
    row<1>("log1p", 4, [](auto v) HWY_ATTR {
      return within(v.a, -1, huge, hn::Log1p(v.d, v.a), std::log1p);
    }),
    row<1>("log2", 4, [](auto v) HWY_ATTR {
      return logarithm(v.a, std::numbers::log2e, std::log2);
    }),
    row<1>("log10", 4, [](auto v) HWY_ATTR {
      return logarithm(v.a, std::numbers::log10e, std::log10);
    }),
    row<1>("rsqrt", 2, [](auto v) HWY_ATTR { return v(1) / hn::Sqrt(v.a); }),
    row<1, reals | halves | wrapping>("square", 1, [](auto v) HWY_ATTR { return times(v.a, v.a); }),
    row<1>("trunc", 1, [](auto v) HWY_ATTR { return hn::Trunc(v.a); }),
    row<1>("sqrt", 2, [](auto v) HWY_ATTR { return hn::Sqrt(v.a); }),
    row<1, reals | halves>("reciprocal", 2, [](auto v) HWY_ATTR { return v(1) / v.a; }),
    row<1>("erf", 4, [](auto v) HWY_ATTR { return math::erf(v.d, v.a); }),
    row<1>("negative", 1, [](auto v) HWY_ATTR { return hn::Neg(v.a); }),
    row<1>("abs", 1, [](auto v) HWY_ATTR { return hn::Abs(v.a); }),
    row<1, numbers>("sign", 1, [](auto v) HWY_ATTR {
      return pick(positive(v.a), v(1), only(v.a < v(0), v(-1)));
    }),
    row<1>("floor", 1, [](auto v) HWY_ATTR { return hn::Floor(v.a); }),
    row<1>("ceil", 1, [](auto v) HWY_ATTR { return hn::Ceil(v.a); }),
    row<1>("round", 1, [](auto v) HWY_ATTR { return hn::Round(v.a); }),
    row<1>("sin", 4, [](auto v) HWY_ATTR {
      return within(v.a, -turns, turns, sine(v.a), std::sin);
    }),
    row<1>("cos", 4, [](auto v) HWY_ATTR {
      return within(v.a, -turns, turns, hn::Cos(v.d, v.a), std::cos);
    }),
    row<1>("tan", 8, [](auto v) HWY_ATTR {
      return within(v.a, -turns, turns, sine(v.a) / hn::Cos(v.d, v.a), std::tan);
    }),
    row<1>("asin", 4, [](auto v) HWY_ATTR {
      return within(v.a, -1, 1, hn::Asin(v.d, v.a), std::asin);
    }),
    row<1>("acos", 4, [](auto v) HWY_ATTR {
      return within(v.a, -1, 1, hn::Acos(v.d, v.a), std::acos);
    }),
    row<1>("atan", 4, [](auto v) HWY_ATTR {
      return within(v.a, -huge, huge, hn::Atan(v.d, v.a), std::atan);
    }),
    row<1>("sinh", 6, [](auto v) HWY_ATTR {
      return within(v.a, -80, 80, hn::Sinh(v.d, v.a), std::sinh);
    }),
    row<1>("cosh", 4, [](auto v) HWY_ATTR {
      const auto e = math::decay(v.d, v.a);
      return within(v.a, -80, 80, v(0.5) * e + v(0.5) / e, std::cosh);
    }),
    row<1>("asinh", 8, [](auto v) HWY_ATTR {
      return within(v.a, -huge, huge, hn::Asinh(v.d, v.a), std::asinh);
    }),
    row<1>("acosh", 8, [](auto v) HWY_ATTR {
      return within(v.a, 1, huge, hn::Acosh(v.d, v.a), std::acosh);
    }),
    row<1>("atanh", 8, [](auto v) HWY_ATTR {
      return within(v.a, -1, 1, hn::Atanh(v.d, v.a), std::atanh);
    }),
    row<1, reals | wrapping>("is_nan", 1, [](auto v) HWY_ATTR { return is_nan_lane(v.a); }),
    row<1>("isfinite", 1, [](auto v) HWY_ATTR { return hn::IsFinite(v.a); }),
    row<1>("is_inf", 1, [](auto v) HWY_ATTR { return hn::IsInf(v.a); }),
    row<1, reals | wrapping>("logical_not", 1, [](auto v) HWY_ATTR { return v.a == v(0); }),

    row<2, reals | halves | wrapping>("add", 1, [](auto v) HWY_ATTR { return v.a + v.b; }),
    row<2, reals | halves | wrapping>("subtract", 1, [](auto v) HWY_ATTR { return v.a - v.b; }),
    row<2, reals | halves | wrapping>("multiply", 1, [](auto v) HWY_ATTR {
      return times(v.a, v.b);
    }),
    row<2, reals | halves>("divide", 2, [](auto v) HWY_ATTR { return v.a / v.b; }),
    row<2>("pow", 8, [](auto v) HWY_ATTR { return power(v.a, v.b); }),
    row<2>("atan2", 8, [](auto v) HWY_ATTR { return angle(v.a, v.b); }),
    row<2>("hypot", 2, [](auto v) HWY_ATTR { return length(v.a, v.b); }),
    row<2>("logaddexp", 8, [](auto v) HWY_ATTR {
      const auto apart = pick(v.a == v.b, v(0), hn::Abs(v.a - v.b));
      const auto sum = pick(v.a > v.b, v.a, v.b) + hn::Log1p(v.d, math::decay(v.d, apart));
      return pick(hn::IsNaN(apart), apart, sum);
    }),
    row<2>("copysign", 1, [](auto v) HWY_ATTR { return hn::CopySign(v.a, v.b); }),
    row<2>("replace_non_finite", 1, [](auto v) HWY_ATTR {
      const auto bound = pick(positive(v.a), v.alpha, v.beta);
      return pick(hn::IsFinite(v.a), v.a, pick(hn::IsNaN(v.a), v.b, bound));
    }),
    row<2, numbers>("floor_divide", 8, [](auto v) HWY_ATTR { return floored_quotient(v.a, v.b); }),
    row<2, numbers>("minimum", 1, [](auto v) HWY_ATTR {
      return pick(hn::Or(v.a < v.b, is_nan_lane(v.a)), v.a, v.b);
    }),
    row<2, numbers>("maximum", 1, [](auto v) HWY_ATTR {
      return pick(hn::Or(v.a > v.b, is_nan_lane(v.a)), v.a, v.b);
    }),
    row<2>("prelu", 1, [](auto v) HWY_ATTR { return pick(positive(v.a), v.a, v.a * v.b); }),
    row<2>("huber", 1, [](auto v) HWY_ATTR {
      const auto distance = hn::Abs(v.a - v.b);
      const auto slope = math::at_most(distance, v.alpha);
      return slope * hn::NegMulAdd(slope, v(0.5), distance);
    }),
    row<2>("weigh", 1, [](auto v) HWY_ATTR {
      return hn::IfThenZeroElse(hn::And(v.a == v(0), hn::IsInf(v.b)), v.a * v.b);
    }),
    row<2, reals | wrapping>("equal", 1, [](auto v) HWY_ATTR { return v.a == v.b; }),
    row<2, reals | wrapping>("not_equal", 1, [](auto v) HWY_ATTR { return hn::Not(v.a == v.b); }),
    row<2, numbers>("less", 1, [](auto v) HWY_ATTR { return v.a < v.b; }),
    row<2, numbers>("less_equal", 1, [](auto v) HWY_ATTR { return v.a <= v.b; }),
    row<2, numbers>("greater", 1, [](auto v) HWY_ATTR { return v.a > v.b; }),
    row<2, numbers>("greater_equal", 1, [](auto v) HWY_ATTR { return v.a >= v.b; }),
    row<2, numbers>("fmod", 4, [](auto v) HWY_ATTR { return truncated_rest(v.a, v.b); }),
    row<2, numbers>("remainder", 4, [](auto v) HWY_ATTR { return floored_rest(v.a, v.b); }),
    row<2, reals | wrapping>("logical_and", 1, [](auto v) HWY_ATTR {
      return hn::And(truth(v.a), truth(v.b));
    }),
    row<2, reals | wrapping>("logical_or", 1, [](auto v) HWY_ATTR {
      return hn::Or(truth(v.a), truth(v.b));
    }),
    row<2, reals | wrapping>("logical_xor", 1, [](auto v) HWY_ATTR {
      return hn::Xor(truth(v.a), truth(v.b));
    }),
    row<3, reals | wrapping>("where", 1, [](auto v) HWY_ATTR {
      return pick(hn::RebindMask(v.d, truth(bits_of(v.a))), v.b, v.c);
    }),

    row<1, half_bits>("negative", 1, [](auto v) HWY_ATTR { return v.a ^ v(0x8000); }),
    row<1, half_bits>("abs", 1, [](auto v) HWY_ATTR { return v.a & v(0x7FFF); }),
    row<1, wrapping>("negative", 1, [](auto v) HWY_ATTR { return v(0) - v.a; }),
    row<1, integers>("abs", 1, [](auto v) HWY_ATTR {
      return pick(v.a < v(0), v(0) - v.a, v.a);
    }),
    row<1, wrapping>("floor ceil round trunc", 1, [](auto v) HWY_ATTR { return v.a; }),
    row<1, wrapping>("is_inf", 1, [](auto v) HWY_ATTR { return hn::MaskFalse(v.d); }),
    row<1, wrapping>("isfinite", 1, [](auto v) HWY_ATTR { return hn::Not(hn::MaskFalse(v.d)); }),
    row<2, integers>("divide", 8, [](auto v) HWY_ATTR { return whole_quotient(v.a, v.b); }),
    row<2, integers>("pow", 4, [](auto v) HWY_ATTR { return whole_power(v.a, v.b); }),
    row<1, wrapping>("bitwise_not", 1, [](auto v) HWY_ATTR { return hn::Not(v.a); }),
    row<2, wrapping>("bitwise_and", 1, [](auto v) HWY_ATTR { return v.a & v.b; }),
    row<2, wrapping>("bitwise_or", 1, [](auto v) HWY_ATTR { return v.a | v.b; }),
    row<2, wrapping>("bitwise_xor", 1, [](auto v) HWY_ATTR { return v.a ^ v.b; }),
    row<2, wrapping>("shift_left", 1, [](auto v) HWY_ATTR {
      return shifted<true>(v.a, v.b);
    }),
    row<2, integers>("shift_right", 1, [](auto v) HWY_ATTR {
      return shifted<false>(v.a, v.b);
    }),
};
// clang-format on

}  // namespace
}  // namespace tenon::native::HWY_NAMESPACE::formulas

namespace tenon::native::HWY_NAMESPACE {

WholeVectors find_formula_loop(std::string_view name, DType dtype) {
  if (dtype == DType::boolean)
    return find_formula_loop(name == "bitwise_not" ? "logical_not" : name, DType::u8);
  for (const formulas::Row& row : formulas::rows) {
    const auto index = static_cast<size_t>(dtype);
    if (row.loops[index] == nullptr || !row.names.contains(name)) continue;
    return {row.loops[index], row.lanes[index], row.cost,
            row.inputs,       row.inputs == 3,  row.gives_bool};
  }
  return {};
}

}  // namespace tenon::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::native {

HWY_EXPORT(find_formula_loop);

WholeVectors find_whole_vectors(std::string_view name, DType dtype) {
  return HWY_DYNAMIC_DISPATCH(find_formula_loop)(name, dtype);
}

}  // namespace tenon::native
#endif
