// The loops of Winograd's inner product, which paired.hpp explains.

#include <algorithm>
#include <cmath>
#include <limits>

#include "backends/native/conv/direct/paired.hpp"
#include "backends/native/matmul/epilogue.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/native/conv/direct/paired_routines.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/native/matmul/tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE {

#if HWY_TARGET == HWY_AVX3
namespace paired {
namespace {

using direct::PairedPiece;
using direct::PairedRoutines;
using direct::PairedTile;
using direct::Tiles;

/// Scaled results are about 2 in size, and their errors about 1e-6. A row is computed again if one
/// of its results is below the first of these, or most are below the second.
constexpr float least_result = 0x1p-12F;
constexpr float least_usual_result = 0x1p-3F;

// A staged tile is a head and then [lines of a third, rows, 3, lanes]. The head has a line with the
// start of each row's sum, one with each row's gain, and the terms that follow the thirds.
constexpr int64_t starts_line = 0;
constexpr int64_t gains_line = 1;
constexpr int64_t most_rest = 5;
static_assert(2 * lanes + PairedRoutines::most_rows * most_rest <= PairedPiece::head_floats);

/// As the start of a row or a filter, it asks for plain sums.
constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();

/// x times 2 to the power of the floor of `exponent`, exactly.
HWY_INLINE V scaled(V x, V exponent) {
  return V{_mm512_maskz_scalef_ps(0xFFFF, x.raw, exponent.raw)};
}

HWY_INLINE V exponent_of(V x) { return V{_mm512_maskz_getexp_ps(0xFFFF, x.raw)}; }

/// The products of a row or a filter with itself.
struct OwnProducts {
  HWY_INLINE OwnProducts() : sum(hn::Zero(d)), squares(hn::Zero(d)) {}

  HWY_INLINE void add(V first, V second, V sign) {
    const V product = first * second;
    sum = hn::MulAdd(product, sign, sum);
    squares = hn::MulAdd(product, product, squares);
  }

  /// The exponent that brings them to between 1 and 4. Sparse terms may have no such products, so
  /// the largest has a say too.
  HWY_INLINE V exponent(V largest) const {
    const V size = hn::MulAdd(largest, largest * all(0x1p-10F), hn::Sqrt(squares) + hn::Abs(sum));
    return hn::Neg(hn::Floor(exponent_of(size) * all(0.5F)));
  }

  V sum;
  V squares;
};

void scale_filters(const PairedPiece& piece, float* weight, int64_t stride, float* starts,
                   float* gains) {
  const auto term = [&](int64_t k) HWY_ATTR { return hn::Load(d, weight + k * stride); };
  V low = hn::Zero(d);
  V high = hn::Zero(d);
  V zeros = hn::Zero(d);
  M is_finite = hn::SetMask(d, true);
  M is_whole = is_finite;
  for (int64_t k = 0; k < piece.terms; ++k) {
    const V value = term(k);
    low = hn::Min(low, value);
    high = hn::Max(high, value);
    zeros = zeros + hn::IfThenElseZero(value == hn::Zero(d), all(1));
    is_finite = hn::And(is_finite, hn::IsFinite(value));
    is_whole = hn::And(is_whole, value == hn::Round(value));
  }
  const V largest = hn::Max(high, hn::Neg(low));
  // Such a filter selects, counts or averages, and its plain sums are exact or nearly so.
  const M is_built_by_hand = hn::Or(hn::Or(is_whole, zeros > all(piece.terms / 2)),
                                    hn::Min(high, hn::Neg(low)) == hn::Zero(d));
  const M is_zero = hn::And(is_finite, largest == hn::Zero(d));
  const M is_scaled = hn::AndNot(is_zero, is_finite);
  const V rough = hn::IfThenElseZero(is_scaled, hn::Neg(exponent_of(largest)));
  const int64_t third = piece.third();
  OwnProducts own;
  for (int64_t k = 0; k < third; ++k)
    own.add(scaled(term(k), rough), scaled(term(third + k), rough), all(k % 2 == 0 ? 1 : -1));
  // The gain must not fall below the smallest float, nor pass the largest.
  const V wanted = rough + own.exponent(scaled(largest, rough));
  const V exponent = hn::IfThenElseZero(is_scaled, hn::Clamp(wanted, all(-127), all(149)));
  for (int64_t k = 0; k < piece.terms; ++k)
    hn::Store(scaled(term(k), exponent), d, weight + k * stride);

  // A filter of zeros has no gain. Its start keeps it from having every row computed again.
  const V start =
      hn::IfThenElse(hn::AndNot(is_built_by_hand, is_scaled),
                     hn::Neg(scaled(own.sum, all(2) * (exponent - rough))), all(not_a_number));
  hn::Store(hn::IfThenElse(is_zero, all(1), start), d, starts);
  hn::Store(hn::IfThenZeroElse(is_zero, scaled(all(1), hn::Neg(exponent))), d, gains);
}

/// What is known of a tile's rows, each in its own lane.
struct RowSizes {
  /// Takes in row `row` times 2 to the `exponent`, and gives its largest magnitude or NaN.
  template <bool Scales>
  HWY_INLINE float measure(const PairedPiece& piece, const float* x, int64_t row, V exponent) {
    const int64_t third = piece.third();
    const auto terms = [&](int64_t k, int64_t count) HWY_ATTR {
      return Scales ? scaled(load(x + k, count), exponent) : load(x + k, count);
    };
    // Unlike floats, their bits have a maximum that keeps a NaN.
    constexpr TagOf<int32_t> words;
    const auto magnitude = [&](V value) HWY_ATTR { return hn::BitCast(words, hn::Abs(value)); };
    const V signs = hn::OddEven(all(-1), all(1));
    auto top = magnitude(terms(3 * third, piece.terms - 3 * third));
    OwnProducts products;
    for_vectors(third, [&](int64_t k, int64_t count) HWY_ATTR {
      const V first = terms(k, count);
      const V second = terms(third + k, count);
      products.add(first, second, signs);
      top = hn::Max(hn::Max(top, magnitude(terms(2 * third + k, count))),
                    hn::Max(magnitude(first), magnitude(second)));
    });
    const M lane = hn::RebindMask(d, hn::Iota(words, 0) == all<int32_t>(row));
    const V row_largest = hn::BitCast(d, hn::MaxOfLanes(words, top));
    own.sum = hn::IfThenElse(lane, hn::SumOfLanes(d, products.sum), own.sum);
    own.squares = hn::IfThenElse(lane, hn::SumOfLanes(d, products.squares), own.squares);
    largest = hn::IfThenElse(lane, row_largest, largest);
    if constexpr (Scales) rough = hn::IfThenElse(lane, exponent, rough);
    return hn::GetLane(row_largest);
  }

  OwnProducts own;
  V largest;
  V rough;  ///< The exponent with which it was measured.
};

HWY_FLATTEN void stage(const PairedPiece& given, const float* const* x, int64_t rows, float* to) {
  const PairedPiece piece = given;
  // Beyond these, fourth powers leave the range.
  constexpr float least = 0x1p-24F;
  constexpr float most = 0x1p24F;
  RowSizes sizes{OwnProducts(), hn::Zero(d), hn::Zero(d)};
  for (int64_t row = 0; row < rows; ++row) {
    const float top = sizes.measure<false>(piece, x[row], row, hn::Zero(d));
    if ((top < least && top >= 0x1p-100F) || (top > most && top <= 0x1p100F)) [[unlikely]]
      sizes.measure<true>(piece, x[row], row, hn::Neg(exponent_of(all(top))));
  }
  // A row of zeros has no gain. Any other that cannot be scaled is left to the plain sum.
  const M is_zero = sizes.largest == hn::Zero(d);
  const M is_scaled = hn::And(sizes.largest >= all(least), sizes.largest <= all(most));
  const V fine = sizes.own.exponent(sizes.largest);
  const V exponent = hn::IfThenElseZero(is_scaled, sizes.rough + fine);
  HWY_ALIGN float exponents[lanes];
  hn::Store(exponent, d, exponents);
  hn::Store(hn::IfThenElse(is_scaled, hn::Neg(scaled(sizes.own.sum, fine + fine)),
                           hn::IfThenElse(is_zero, all(1), all(not_a_number))),
            d, to + starts_line * lanes);
  hn::Store(hn::IfThenZeroElse(is_zero, scaled(all(1), hn::Neg(exponent))), d,
            to + gains_line * lanes);

  const int64_t third = piece.third();
  const int64_t rest = piece.terms - 3 * third;
  const uint64_t sparse_rows = hn::And(is_scaled, sizes.own.squares == hn::Zero(d)).raw;
  for (int64_t row = 0; row < rows; ++row) {
    const float* const from = x[row];
    // A row with a single term looks up weights, which must come out as they are.
    if ((sparse_rows >> row & 1) != 0 &&
        std::count(from, from + piece.terms, 0.0F) + 1 == piece.terms)
      to[starts_line * lanes + row] = not_a_number;
    const V own = all(exponents[row]);
    store(scaled(load(from + 3 * third, rest), own), to + 2 * lanes + row * most_rest, rest);
    float* lines = to + PairedPiece::head_floats + 3 * row * lanes;
    for_vectors(third, [&](int64_t k, int64_t count) HWY_ATTR {
      for (int j = 0; j < 3; ++j)
        hn::Store(scaled(load(from + j * third + k, count), own), d, lines + j * lanes);
      lines += 3 * rows * lanes;
    });
  }
}

/// Adds a pair of terms and a plain one. On Zen 4 a broadcast of its own takes a turn of the
/// adders, and one inside an instruction is free. Compilers would share each broadcast between the
/// vectors, and so make it one of its own.
template <bool Adds>
HWY_INLINE void add_three(V& sum, const V (&weights)[3], const float* x) {
  V left;
  V right;
  asm volatile(
      ".if %c[adds]\n"
      "vaddps %[x0]%{1to16%}, %[w1], %[left]\n"
      "vaddps %[x1]%{1to16%}, %[w0], %[right]\n"
      "vfmadd231ps %[left], %[right], %[sum]\n"
      ".else\n"
      "vsubps %[x0]%{1to16%}, %[w1], %[left]\n"
      "vsubps %[x1]%{1to16%}, %[w0], %[right]\n"
      "vfnmadd231ps %[left], %[right], %[sum]\n"
      ".endif\n"
      "vfmadd231ps %[x2]%{1to16%}, %[w2], %[sum]"
      : [sum] "+v"(sum.raw), [left] "=&v"(left.raw), [right] "=&v"(right.raw)
      : [w0] "v"(weights[0].raw), [w1] "v"(weights[1].raw), [w2] "v"(weights[2].raw),
        [x0] "m"(x[0]), [x1] "m"(x[lanes]), [x2] "m"(x[2 * lanes]), [adds] "i"(Adds ? 1 : 0));
}

/// The same with terms that are in registers. Those are nearly all in use, and left to themselves
/// compilers move the sums about.
template <bool Adds>
HWY_INLINE void add_three(V& sum, const V (&weights)[3], V x0, V x1, V x2) {
  const V left = Adds ? weights[1] + x0 : weights[1] - x0;
  const V right = Adds ? weights[0] + x1 : weights[0] - x1;
  asm volatile(
      ".if %c[adds]\n"
      "vfmadd231ps %[left], %[right], %[sum]\n"
      ".else\n"
      "vfnmadd231ps %[left], %[right], %[sum]\n"
      ".endif\n"
      "vfmadd231ps %[x2], %[w2], %[sum]"
      : [sum] "+&v"(sum.raw)
      : [left] "v"(left.raw), [right] "v"(right.raw), [x2] "v"(x2.raw), [w2] "v"(weights[2].raw),
        [adds] "i"(Adds ? 1 : 0));
}

/// One term of each third. The weights of the thirds lie `apart`.
template <bool Adds, bool Shares, int Rows, int Vectors>
HWY_INLINE void add_triple(V (&sums)[Rows][Vectors], const float* x, const float* weight,
                           int64_t apart) {
  if constexpr (Shares) {
    V weights[2][3];
#pragma GCC unroll 6
    for (int i = 0; i < 6; ++i)
      weights[i / 3][i % 3] = hn::Load(d, weight + i / 3 * lanes + i % 3 * apart);
#pragma GCC unroll 12
    for (int row = 0; row < Rows; ++row, x += 3 * lanes) {
      const V x0 = all(x[0]);
      const V x1 = all(x[lanes]);
      const V x2 = all(x[2 * lanes]);
      add_three<Adds>(sums[row][0], weights[0], x0, x1, x2);
      add_three<Adds>(sums[row][1], weights[1], x0, x1, x2);
    }
    return;
  }
#pragma GCC unroll 2
  for (int v = 0; v < Vectors; ++v) {
    const float* const first = weight + v * lanes;
    const V weights[3] = {hn::Load(d, first), hn::Load(d, first + apart),
                          hn::Load(d, first + 2 * apart)};
#pragma GCC unroll 12
    for (int row = 0; row < Rows; ++row)
      add_three<Adds>(sums[row][v], weights, x + 3 * row * lanes);
  }
}

/// Writes the sums over the thirds, own products and all, as [rows, vectors].
template <int Rows, int Vectors, bool Shares>
HWY_FLATTEN void sum_thirds(const PairedTile& tile, Tiles& job, V* results) {
  V sums[Rows][Vectors];
#pragma GCC unroll 24
  for (int i = 0; i < Rows * Vectors; ++i)
    sums[i / Vectors][i % Vectors] = hn::Load(d, tile.starts + i % Vectors * lanes);
  constexpr int64_t stride = Vectors * lanes;
  const int64_t apart = tile.piece.third() * stride;
  const int64_t ahead_step = job.ahead_step;
  const float* weight = tile.weight;
  const float* const end = weight + apart;
  const float* x = tile.x + PairedPiece::head_floats;
  auto next_lines = reinterpret_cast<uintptr_t>(x + 3 * Rows * lanes);
  uintptr_t ahead = job.ahead;
  do {
#pragma GCC unroll 4
    for (int line = 0; line < 4; ++line)
      __builtin_prefetch(reinterpret_cast<const void*>(ahead + line * (ahead_step / 4)), 0, 2);
    ahead += ahead_step;
    // The next lines of all rows are first needed at once, eight steps from now.
#pragma GCC unroll 5
    for (int line = 0; 8 * line < 3 * Rows; ++line)
      __builtin_prefetch(reinterpret_cast<const void*>(next_lines + 64 * line));
    next_lines += 3 * Rows * 8;
    add_triple<true, Shares>(sums, x, weight, apart);
    add_triple<false, Shares>(sums, x + 1, weight + stride, apart);
    weight += 2 * stride;
    x += 2;
    x += reinterpret_cast<uintptr_t>(x) % 64 == 0 ? (3 * Rows - 1) * lanes : 0;
  } while (weight != end);
  job.ahead = ahead;
#pragma GCC unroll 24
  for (int i = 0; i < Rows * Vectors; ++i) results[i] = sums[i / Vectors][i % Vectors];
}

/// The sums over the thirds with no pairs, for up to `Rows` of the `count` rows that are listed.
template <int Rows, int Vectors>
HWY_NOINLINE HWY_FLATTEN void sum_plainly(const PairedTile& tile, const int* rows, int count,
                                          V* results) {
  constexpr int64_t stride = Vectors * lanes;
  const int64_t third = tile.piece.third();
  const float* x[Rows];
  for (int i = 0; i < Rows; ++i)
    x[i] = tile.x + PairedPiece::head_floats + 3 * lanes * rows[std::min(i, count - 1)];
  RegisterTile<Rows, Vectors> sums;
  const float* weight = tile.weight;
#pragma GCC unroll 1
  for (int j = 0; j < 3; ++j) {
#pragma GCC unroll 1
    for (int64_t k = 0, at = j * lanes; k < third; weight += stride) {
      sums.add_from_panel([&](int i) HWY_ATTR { return x[i][at]; }, weight);
      at += ++k % lanes == 0 ? (3 * tile.rows - 1) * lanes + 1 : 1;
    }
  }
  sums.each([&](int i, int v, V sum)
                HWY_ATTR { results[rows[std::min(i, count - 1)] * Vectors + v] = sum; });
}

template <int Vectors>
HWY_FLATTEN void multiply_tile(const PairedTile& tile, Tiles& given) {
  static constexpr auto by_rows = table_of<PairedRoutines::most_rows>(
      []<int Index>() { return sum_thirds<Index + 1, Vectors, false>; });
  static constexpr auto sharing_by_rows =
      table_of<PairedRoutines::most_sharing_rows>([]<int Index>() {
        // Tiles of under five rows are rare, and one vector has nothing to share.
        constexpr bool shares = Vectors == 2 && Index + 1 >= 5;
        return sum_thirds<Index + 1, Vectors, shares>;
      });
  V results[PairedRoutines::most_rows * Vectors];
  const float* const head = tile.x;
  const int64_t rows = tile.rows;
  const int64_t last_count = given.filters - (Vectors - 1) * lanes;
  const auto count = [&](int v) { return v + 1 < Vectors ? lanes : last_count; };
  for (int64_t i = 0; i < rows * Vectors; ++i) {
    const int64_t column = i % Vectors * lanes;
    fetch_for_writing(given.y + i / Vectors * given.y_stride + column);
    if (given.addend != nullptr)
      __builtin_prefetch(given.addend + i / Vectors * given.addend_stride + column, 0, 2);
  }
  // Pairs are of no use if a filter, or every row, asks for plain sums.
  bool pairs =
      head != nullptr && hn::CountTrue(d, hn::IsNaN(load(head + starts_line * lanes, rows))) < rows;
  for (int v = 0; v < Vectors; ++v)
    pairs = pairs && hn::AllFalse(d, hn::IsNaN(hn::Load(d, tile.starts + v * lanes)));
  if (pairs)
    (tile.shares_broadcasts ? sharing_by_rows[rows - 1] : by_rows[rows - 1])(tile, given, results);

  // Stores could alias `given`, but not this copy.
  const Tiles job = given;
  const Activation* const activation = tile.activation;
  const int64_t rest = tile.piece.terms - 3 * tile.piece.third();
  constexpr int64_t stride = Vectors * lanes;
  const float* const rest_weight = tile.weight + 3 * tile.piece.third() * stride;
  V gains[Vectors];
  V biases[Vectors];
  size_t live_filters = 0;
  for (int v = 0; v < Vectors; ++v) {
    gains[v] = hn::Load(d, tile.gains + v * lanes);
    biases[v] = job.bias != nullptr ? load(job.bias + v * lanes, count(v)) : hn::Zero(d);
    live_filters += hn::CountTrue(d, gains[v] != hn::Zero(d));
  }
  V sums[Vectors];
  for (V& sum : sums) sum = hn::Zero(d);
  const auto gather_sums = [&](int64_t row, V start) HWY_ATTR {
    for (int v = 0; v < Vectors; ++v) sums[v] = results[row * Vectors + v] + start;
    for (int64_t k = 0; k < rest; ++k) {
      const V term = all(head[2 * lanes + row * most_rest + k]);
      for (int v = 0; v < Vectors; ++v)
        sums[v] = hn::MulAdd(term, load(rest_weight + k * stride + v * lanes), sums[v]);
    }
  };
  const auto are_large_enough = [&]() HWY_ATTR {
    M are_usable = hn::SetMask(d, true);
    size_t small = 0;
    for (const V sum : sums) {
      are_usable = hn::And(are_usable, hn::Abs(sum) >= all(least_result));
      small += hn::CountTrue(d, hn::Abs(sum) < all(least_usual_result));
    }
    return hn::AllTrue(d, are_usable) && 2 * small <= live_filters;
  };
  const auto finish = [&](int64_t row) HWY_ATTR {
    for (int v = 0; v < Vectors; ++v) {
      V result = biases[v];
      if (head != nullptr)
        result = hn::MulAdd(sums[v] * all(head[gains_line * lanes + row]), gains[v], result);
      if (job.addend != nullptr)
        result = result + load(job.addend + row * job.addend_stride + v * lanes, count(v));
      result = bounded(result, all(job.bounds.low), all(job.bounds.high));
      if (activation != nullptr)
        results[row * Vectors + v] = result;
      else
        store(result, job.y + row * job.y_stride + v * lanes, count(v));
    }
  };

  int left_over[PairedRoutines::most_rows];
  int left = 0;
  for (int row = 0; row < rows; ++row) {
    if (pairs) gather_sums(row, all(head[starts_line * lanes + row]));
    if (pairs && are_large_enough()) [[likely]]
      finish(row);
    else
      left_over[left++] = row;
  }
  for (int done = 0; head != nullptr && done < left; done += 6)
    (left - done > 2 ? sum_plainly<6, Vectors> : sum_plainly<2, Vectors>)(tile, left_over + done,
                                                                          left - done, results);
  for (int i = 0; i < left; ++i) {
    if (head != nullptr) gather_sums(left_over[i], hn::Zero(d));
    finish(left_over[i]);
  }
  if (activation != nullptr) {
    apply_epilogue({reinterpret_cast<float*>(results), rows, stride, stride}, *activation);
    for (int64_t row = 0; row < rows; ++row) {
      for (int v = 0; v < Vectors; ++v)
        store(results[row * Vectors + v], job.y + row * job.y_stride + v * lanes, count(v));
    }
  }
  given.y += rows * job.y_stride;
  if (job.addend != nullptr) given.addend += rows * job.addend_stride;
}

void multiply(const PairedTile& tile, Tiles& job) {
  (job.filters > lanes ? multiply_tile<2> : multiply_tile<1>)(tile, job);
}

}  // namespace
}  // namespace paired
#endif

const direct::PairedRoutines* target_paired_routines() {
#if HWY_TARGET == HWY_AVX3
  static constexpr direct::PairedRoutines routines{paired::scale_filters, paired::stage,
                                                   paired::multiply};
  return &routines;
#else
  return nullptr;
#endif
}

}  // namespace tenon::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::native {

HWY_EXPORT(target_paired_routines);

const direct::PairedRoutines* direct::paired_routines() {
  return HWY_DYNAMIC_DISPATCH(target_paired_routines)();
}

}  // namespace tenon::native
#endif
