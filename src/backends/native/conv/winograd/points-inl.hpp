// The one-dimensional transforms of Winograd's F(Span - Taps + 1, Taps), on vectors of channels.
//
// A filter of `Taps` and a window of `Span` values are evaluated at 0, at pairs +p and -p, and at
// infinity, in that order; an odd span leaves out 0. The two points of a pair share their even and
// their odd terms.

#if defined(TENON_NATIVE_WINOGRAD_POINTS_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_NATIVE_WINOGRAD_POINTS_INL_HPP
#undef TENON_NATIVE_WINOGRAD_POINTS_INL_HPP
#else
#define TENON_NATIVE_WINOGRAD_POINTS_INL_HPP
#endif

#include <hwy/highway.h>

#include <array>

#include "backends/native/simd/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::native::winograd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using native::HWY_NAMESPACE::d;
using native::HWY_NAMESPACE::for_vectors;
using native::HWY_NAMESPACE::load;
using native::HWY_NAMESPACE::store;
using Vector = native::HWY_NAMESPACE::V;
inline constexpr int lanes = native::HWY_NAMESPACE::lanes;
static_assert(!HWY_HAVE_SCALABLE, "the width shapes the packed weights and the register blocks");

HWY_INLINE Vector splat(float value) { return hn::Set(d, value); }

/// The constants of the transforms over `Span` points.
template <int Span>
struct Points {
  static constexpr int pairs = (Span - 1) / 2;
  static constexpr bool has_zero = Span % 2 == 0;
  /// The place of the first pair.
  static constexpr int start = has_zero ? 1 : 0;
  using Polynomial = std::array<float, pairs + 1>;

  /// Points near 1 and near each other's reciprocals lose the fewest bits. All are exact in binary.
  static constexpr double point(int pair) {
    if (Span == 6) return pair == 0 ? 0.625 : 1.5;
    if (Span == 9) return std::array{0.25, 0.75, 1.125, 2.0}[pair];
    return pair == 0 ? 1.0 : pair == 1 ? 2.0 : 0.5;
  }

  /// The product of x^2 - p^2 over the pairs other than `skipped`, by rising powers of x^2.
  static constexpr Polynomial vanishing(int skipped) {
    Polynomial result{1};
    for (int pair = 0; pair < pairs; ++pair) {
      if (pair == skipped) continue;
      for (int n = pairs; n >= 0; --n) {
        result[n] = (n > 0 ? result[n - 1] : 0) - point(pair) * point(pair) * result[n];
      }
    }
    return result;
  }

  /// What makes the Lagrange polynomial of a pair equal 1 at its own points.
  static constexpr double normaliser(int pair) {
    const double square = point(pair) * point(pair);
    double value = 2 * (has_zero ? square : point(pair));
    for (int other = 0; other < pairs; ++other) {
      if (other != pair) value *= square - point(other) * point(other);
    }
    return 1 / value;
  }

  struct Pair {
    Polynomial others;
    std::array<float, Span> powers;
    std::array<float, Span> normalised_powers;
  };

  static constexpr Polynomial all = vanishing(-1);
  static constexpr std::array<Pair, pairs> table = [] {
    std::array<Pair, pairs> result{};
    for (int pair = 0; pair < pairs; ++pair) {
      result[pair].others = vanishing(pair);
      double power = 1;
      for (int n = 0; n < Span; ++n, power *= point(pair)) {
        result[pair].powers[n] = power;
        result[pair].normalised_powers[n] = power * normaliser(pair);
      }
    }
    return result;
  }();
};

/// Takes a window of the image to the points.
template <int Span>
struct WindowTransform {
  static constexpr int inputs = Span;
  static constexpr int outputs = Span;

  static HWY_INLINE void apply(const Vector* in, Vector* out) {
    using P = Points<Span>;
    if constexpr (P::has_zero) out[0] = combine(P::all, P::pairs, in);
    out[Span - 1] = combine(P::all, P::pairs, in + P::start);
    HWY_UNROLL(4)
    for (int pair = 0; pair < P::pairs; ++pair) {
      const Vector point = splat(P::table[pair].powers[1]);
      const Vector low = combine(P::table[pair].others, P::pairs - 1, in + P::start);
      const Vector high = combine(P::table[pair].others, P::pairs - 1, in + P::start + 1);
      out[P::start + 2 * pair] = hn::MulAdd(point, low, high);
      // Without the point 0 the normaliser of -p has the other sign, which is applied here.
      out[P::start + 2 * pair + 1] =
          P::has_zero ? hn::NegMulAdd(point, low, high) : hn::MulSub(point, low, high);
    }
  }

  /// Weighs every second value by the coefficients of a monic polynomial.
  static HWY_INLINE Vector combine(const typename Points<Span>::Polynomial& coefficients,
                                   int degree, const Vector* in) {
    Vector sum = in[2 * degree];
    HWY_UNROLL(4)
    for (int n = 0; n < degree; ++n) sum = hn::MulAdd(splat(coefficients[n]), in[2 * n], sum);
    return sum;
  }
};

/// Evaluates `Count` coefficients at the points: a filter if `Normalised`, else a gradient's tile.
template <int Span, int Count, bool Normalised>
struct Evaluation {
  static constexpr int inputs = Count;
  static constexpr int outputs = Span;

  static HWY_INLINE void apply(const Vector* in, Vector* out) {
    using P = Points<Span>;
    if constexpr (P::has_zero) out[0] = Normalised ? hn::Mul(in[0], splat(1 / P::all[0])) : in[0];
    out[Span - 1] = in[Count - 1];
    HWY_UNROLL(4)
    for (int pair = 0; pair < P::pairs; ++pair) {
      const auto& powers = Normalised ? P::table[pair].normalised_powers : P::table[pair].powers;
      Vector terms[2] = {hn::Mul(splat(powers[0]), in[0]), hn::Mul(splat(powers[1]), in[1])};
      HWY_UNROLL(8)
      for (int n = 2; n < Count; ++n) {
        terms[n % 2] = hn::MulAdd(splat(powers[n]), in[n], terms[n % 2]);
      }
      out[P::start + 2 * pair] = hn::Add(terms[0], terms[1]);
      out[P::start + 2 * pair + 1] = hn::Sub(terms[0], terms[1]);
    }
  }
};

/// The transpose of `Evaluation`: gives a filter's gradient if `Normalised`, else an output tile.
template <int Span, int Count, bool Normalised>
struct Recovery {
  static constexpr int inputs = Span;
  static constexpr int outputs = Count;

  static HWY_INLINE void apply(const Vector* in, Vector* out) {
    using P = Points<Span>;
    HWY_UNROLL(4)
    for (int pair = 0; pair < P::pairs; ++pair) {
      const auto& powers = Normalised ? P::table[pair].normalised_powers : P::table[pair].powers;
      const Vector terms[2] = {hn::Add(in[P::start + 2 * pair], in[P::start + 2 * pair + 1]),
                               hn::Sub(in[P::start + 2 * pair], in[P::start + 2 * pair + 1])};
      HWY_UNROLL(8)
      for (int n = 0; n < Count; ++n) {
        out[n] = pair == 0 ? hn::Mul(splat(powers[n]), terms[n % 2])
                           : hn::MulAdd(splat(powers[n]), terms[n % 2], out[n]);
      }
    }
    if constexpr (P::has_zero)
      out[0] = hn::MulAdd(splat(Normalised ? 1 / P::all[0] : 1), in[0], out[0]);
    out[Count - 1] = hn::Add(out[Count - 1], in[Span - 1]);
  }
};

/// Applies `Transform` along both axes of the square that `read(row, column)` reads, and hands the
/// first `rows` rows of the result to `write(row, column, value)`.
template <class Transform, class Read, class Write>
HWY_INLINE void transform_square(const Read& read, const Write& write,
                                 int64_t rows = Transform::outputs) {
  Vector half[Transform::outputs][Transform::inputs];
  Vector in[Transform::inputs];
  Vector out[Transform::outputs];
  HWY_UNROLL(1)
  for (int column = 0; column < Transform::inputs; ++column) {
    HWY_UNROLL(16)
    for (int row = 0; row < Transform::inputs; ++row) in[row] = read(row, column);
    Transform::apply(in, out);
    HWY_UNROLL(16)
    for (int row = 0; row < Transform::outputs; ++row) half[row][column] = out[row];
  }
  HWY_UNROLL(1)
  for (int row = 0; row < rows; ++row) {
    Transform::apply(half[row], out);
    HWY_UNROLL(16)
    for (int column = 0; column < Transform::outputs; ++column) write(row, column, out[column]);
  }
}

}  // namespace tenon::native::winograd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
