// The innermost loops of the quantised layers. Include it after <hwy/highway.h>.

#if defined(TENON_NATIVE_INT8_TILES_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_NATIVE_INT8_TILES_INL_HPP
#undef TENON_NATIVE_INT8_TILES_INL_HPP
#else
#define TENON_NATIVE_INT8_TILES_INL_HPP
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <cstring>

#include "backends/native/int8/bytes-inl.hpp"
#include "backends/native/int8/layer.hpp"
#include "backends/native/matmul/tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE {

inline constexpr int panel_vectors = widest_panel;
inline constexpr int64_t panel_width = panel_vectors * lanes;

inline constexpr int vnni_rows = rows_in_registers(widest_panel);
/// Without VNNI, bytes are multiplied in the order of their panel where the CPU can pair them.
inline constexpr bool follows_order = HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3;
/// One step serves all channels of a panel, so a wider one takes more of the slow steps: for
/// ResNet-50's weights 9% at 16 channels, 20% at 32 and 36% at 64.
inline constexpr int byte_vectors = follows_order ? 2 : panel_vectors;
inline constexpr int byte_rows = follows_order ? addressed_rows(byte_vectors) : 4;
/// Products of i16 take whole panels, and a register more for each product than with VNNI.
inline constexpr int pair_rows = HWY_TARGET == HWY_AVX2 ? 6 : 4;

/// Rows, cut as evenly as can be into the fewest tiles.
struct RowTiles {
  RowTiles(int64_t rows, int64_t most_rows)
      : count(ceil_div(rows, most_rows)), least(rows / count), longer(rows % count) {}

  int64_t first_row(int64_t tile) const { return tile * least + std::min(tile, longer); }

  int64_t count;
  int64_t least;
  int64_t longer;
};

/// A few rows times one panel.
struct Tile {
  const uint8_t* x;
  const int64_t* offsets;
  const int64_t* segments;
  int64_t segment_count;
  int64_t segment_terms;
  const int32_t* weights;
  const int32_t* starts;       ///< Of each channel's sum.
  const int32_t* zero_points;  ///< Of the weights.
  int32_t* sums;               ///< Rows as wide as the panel; f32 if x is.
  /// The next panel is fetched meanwhile, by one step per quad, or two if quads are pairs.
  uintptr_t ahead;
  int64_t step;
  const int32_t* order = nullptr;  ///< Of the first segment.
};

/// Without VNNI, x stays in bytes: widened beforehand, for `vpmaddwd` alone or for Winograd's inner
/// product, the loop has under four fifths of the speed on Zen 3. With VNNI, giving `vpmaddwd` some
/// of the 16-bit products gains at most 3% on Zen 4.
enum class Method : uint8_t {
  vnni,         ///< Or on Arm i8mm, which has the same instruction.
  signed_dots,  ///< Arm's dotprod, for which both sides are signed.
  widening,     ///< Through 16 bits, since the quicker instruction for bytes saturates.
  ordered,      ///< With that instruction wherever the order allows it.
  depthwise,    ///< x has a value per channel.
  pairs,        ///< Each quad holds two i16.
  vnni_pairs,
  floats,
  floats_with_zero_points,
};

template <Method How>
HWY_INLINE Integers add_quads(Integers sum, Integers x, Integers weights) {
#if HWY_TARGET == HWY_AVX3
  // A target of its own for these two instructions would compile every native kernel once more.
  if constexpr (How == Method::vnni) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(x.raw), "v"(weights.raw));
    return sum;
  }
  if constexpr (How == Method::vnni_pairs) {
    asm("vpdpwssd %2, %1, %0" : "+v"(sum.raw) : "v"(x.raw), "v"(weights.raw));
    return sum;
  }
#elif HWY_ARCH_ARM_A64
  if constexpr (How == Method::vnni) {
    asm(".arch armv8.2-a+dotprod+i8mm\n usdot %0.4s, %1.16b, %2.16b"
        : "+w"(sum.raw)
        : "w"(x.raw), "w"(weights.raw));
    return sum;
  }
  if constexpr (How == Method::signed_dots) {
    asm(".arch armv8.2-a+dotprod+i8mm\n sdot %0.4s, %1.16b, %2.16b"
        : "+w"(sum.raw)
        : "w"(x.raw), "w"(weights.raw));
    return sum;
  }
#endif
  if constexpr (How == Method::depthwise || How == Method::pairs) {
    const hn::Repartition<int16_t, D> halves;
    return sum + hn::WidenMulPairwiseAdd(di, hn::BitCast(halves, x), hn::BitCast(halves, weights));
  } else {
    return hn::SumOfMulQuadAccumulate(di, hn::BitCast(hn::Repartition<uint8_t, D>(), x),
                                      hn::BitCast(hn::Repartition<int8_t, D>(), weights), sum);
  }
}

HWY_INLINE Integers repeat_quad(const uint8_t* terms) {
  int32_t bytes = 0;
  std::memcpy(&bytes, terms, quad);
  return hn::Set(di, bytes);
}

/// Stops the compiler from putting off additions, which would take more registers than there are.
/// With 32 of them, that `Applies` only to the loops that follow an order.
template <bool Applies = true>
HWY_INLINE Integers settled(Integers sum) {
#if HWY_TARGET == HWY_AVX2
  asm volatile("" : "+x"(sum.raw));
#elif HWY_TARGET == HWY_AVX3
  if constexpr (Applies) asm volatile("" : "+v"(sum.raw));
#endif
  return sum;
}

/// Term `k` of each quad.
HWY_INLINE Integers term_of(Integers quads, int k) {
  return hn::ShiftRight<24>(hn::ShiftLeftSame(quads, 24 - 8 * k));
}

HWY_INLINE void fetch_ahead(uintptr_t& ahead, int64_t step) {
  __builtin_prefetch(reinterpret_cast<const void*>(ahead), 0, 2);
  ahead += step;
}

/// Fetches for a step that reads `Loaded` vectors. Few rows are all that the panel meets, so they
/// fetch as much as they read.
template <int Rows, int Loaded>
HWY_INLINE void fetch_for_step(uintptr_t& ahead, int64_t step) {
  constexpr int lines = Rows <= 3 ? std::max<int>(Loaded * lanes * quad / 64, 1) : 1;
#pragma GCC unroll 8
  for (int line = 0; line < lines; ++line) fetch_ahead(ahead, lines > 1 ? 64 : step);
}

template <int Rows, int Vectors>
using IntegerTile = RegisterTile<Rows, Vectors, int32_t>;

template <int Rows, int Vectors>
HWY_INLINE IntegerTile<Rows, Vectors> started(const Tile& tile) {
  return IntegerTile<Rows, Vectors>([&](int, int v)
                                        HWY_ATTR { return hn::Load(di, tile.starts + v * lanes); });
}

template <Method How, int Rows, int Vectors>
HWY_INLINE void sum_bytes(const Tile& tile, IntegerTile<Rows, Vectors>& sums) {
  const int32_t* weights = tile.weights;
  uintptr_t ahead = tile.ahead;
  const uint8_t* rows[Rows];
#pragma GCC unroll 8
  for (int row = 0; row < Rows; ++row) rows[row] = tile.x + tile.offsets[row];

  // One loop over all segments, since compilers spill the sums between nested ones.
  const int64_t* segment = tile.segments;
  int64_t k = *segment;
  int64_t end = k + tile.segment_terms;
  for (;; weights += Vectors * lanes) {
    if constexpr (How == Method::pairs || How == Method::vnni_pairs) {
      fetch_ahead(ahead, tile.step);
      fetch_ahead(ahead, tile.step);
    } else {
      fetch_for_step<Rows, Vectors>(ahead, tile.step);
    }
    const auto weight = [&](int v) HWY_ATTR { return hn::Load(di, weights + v * lanes); };
    if constexpr (How == Method::depthwise) {
      sums.each([&](int row, int v, Integers& sum) HWY_ATTR {
        const Integers tap = term_of(weight(v), 0) - hn::Load(di, tile.zero_points + v * lanes);
        sum = add_quads<How>(sum, load_bytes(rows[row] + k + v * lanes, lanes), tap);
      });
    } else {
      const auto left = [&](int row) HWY_ATTR {
        const Integers bytes = repeat_quad(rows[row] + k);
        constexpr auto centres = static_cast<int32_t>(byte_centre * 0x01010101U);
        return How == Method::signed_dots ? hn::Xor(bytes, hn::Set(di, centres)) : bytes;
      };
      sums.add(left, weight, [](Integers sum, Integers x, Integers w) HWY_ATTR {
        return settled<false>(add_quads<How>(sum, x, w));
      });
    }
    k += quad;
    if (HWY_LIKELY(k < end)) continue;
    if (++segment == tile.segments + tile.segment_count) break;
    k = *segment;
    end = k + tile.segment_terms;
  }
}

HWY_INLINE auto byte_pairs(Integers x, Integers weights) {
  return hn::SatWidenMulPairwiseAdd(hn::Repartition<int16_t, D>(),
                                    hn::BitCast(hn::Repartition<uint8_t, D>(), x),
                                    hn::BitCast(hn::Repartition<int8_t, D>(), weights));
}

template <Step Kind>
HWY_INLINE Integers paired_for(Integers x) {
  if constexpr (Kind != Step::rotated_once && Kind != Step::rotated_twice) return x;
  constexpr uint32_t once = rotated(0x03020100);
  return hn::TableLookupBytes(x, hn::Set(di, Kind == Step::rotated_once ? once : rotated(once)));
}

/// A quad and, in a step that takes two, the next.
struct Quads {
  Integers first;
  Integers second;
};

/// A segment of a tile, and how far its order has been followed.
template <int Rows>
struct OrderedSegment {
  const uint8_t* rows[Rows];
  const int32_t* weights;
  const int32_t* order;
  uintptr_t ahead;
  int64_t step;
};

template <Step Kind, int Rows, int Vectors>
HWY_INLINE void take_steps(OrderedSegment<Rows>& at, IntegerTile<Rows, Vectors>& sums) {
  constexpr int quads = Kind == Step::two_quads ? 2 : 1;
  const hn::Repartition<int16_t, D> halves;
  const int32_t count = *at.order++;
  for (const int32_t* const end = at.order + count; at.order != end; ++at.order) {
    fetch_for_step<Rows, quads * Vectors>(at.ahead, quads * at.step);
    const int64_t index = *at.order;
    const int32_t* const weights = at.weights + index * Vectors * lanes;
    const auto left = [&](int row) HWY_ATTR {
      return Quads{paired_for<Kind>(repeat_quad(at.rows[row] + index * quad)),
                   repeat_quad(at.rows[row] + (index + quads - 1) * quad)};
    };
    const auto right = [&](int v) HWY_ATTR {
      const Integers first = settled(hn::Load(di, weights + v * lanes));
      return Quads{first,
                   quads == 1 ? first : settled(hn::Load(di, weights + (Vectors + v) * lanes))};
    };
    sums.add(left, right, [&](Integers sum, const Quads& x, const Quads& w) HWY_ATTR {
      if constexpr (Kind == Step::widened)
        return settled(add_quads<Method::widening>(sum, x.first, w.first));
      auto pairs = byte_pairs(x.first, w.first);
      if constexpr (quads == 2) pairs = pairs + byte_pairs(x.second, w.second);
      return settled(sum + hn::WidenMulPairwiseAdd(di, pairs, hn::Set(halves, 1)));
    });
  }
}

template <int Rows, int Vectors>
HWY_INLINE void sum_in_order(const Tile& tile, IntegerTile<Rows, Vectors>& sums) {
  const int64_t quads = (tile.segment_terms + quad - 1) / quad;
  OrderedSegment<Rows> at{.weights = tile.weights, .ahead = tile.ahead, .step = tile.step};
  for (int64_t segment = 0; segment < tile.segment_count; ++segment) {
#pragma GCC unroll 8
    for (int row = 0; row < Rows; ++row)
      at.rows[row] = tile.x + tile.offsets[row] + tile.segments[segment];
    at.order = tile.order + segment * (step_kinds + quads);
    take_steps<Step::two_quads, Rows, Vectors>(at, sums);
    take_steps<Step::one_quad, Rows, Vectors>(at, sums);
    take_steps<Step::rotated_once, Rows, Vectors>(at, sums);
    take_steps<Step::rotated_twice, Rows, Vectors>(at, sums);
    take_steps<Step::widened, Rows, Vectors>(at, sums);
    at.weights += quads * Vectors * lanes;
  }
}

template <Method How, int Rows, int Vectors>
HWY_NOINLINE HWY_FLATTEN void multiply_bytes(const Tile& tile) {
  auto sums = started<Rows, Vectors>(tile);
  if constexpr (How == Method::ordered)
    sum_in_order(tile, sums);
  else
    sum_bytes<How>(tile, sums);
  int32_t* const out = tile.sums;
  sums.each([&](int row, int v, Integers sum)
                HWY_ATTR { hn::Store(sum, di, out + (row * Vectors + v) * lanes); });
}

template <Method How, int Rows, int Vectors>
HWY_NOINLINE HWY_FLATTEN void multiply_floats(const Tile& tile) {
  RegisterTile<Rows, Vectors> sums;
  const int32_t* weights = tile.weights;
  uintptr_t ahead = tile.ahead;
  const auto add_term = [&](int64_t first, int k) HWY_ATTR {
    const auto left = [&](int row) HWY_ATTR {
      return all(reinterpret_cast<const float*>(tile.x + tile.offsets[row])[first + k]);
    };
    sums.add(left, [&](int v) HWY_ATTR {
      Integers weight = term_of(hn::Load(di, weights + v * lanes), k);
      if (How == Method::floats_with_zero_points)
        weight = weight - hn::Load(di, tile.zero_points + v * lanes);
      return hn::ConvertTo(d, weight);
    });
  };
  int64_t first = 0;
  for (; first + quad <= tile.segment_terms; first += quad, weights += Vectors * lanes) {
    fetch_ahead(ahead, tile.step);
#pragma GCC unroll 4
    for (int k = 0; k < quad; ++k) add_term(first, k);
  }
#pragma GCC unroll 1
  for (int k = 0; first + k < tile.segment_terms; ++k) add_term(first, k);
  int32_t* const out = tile.sums;
  sums.each([&](int row, int v, V sum) HWY_ATTR {
    hn::Store(hn::BitCast(di, sum), di, out + (row * Vectors + v) * lanes);
  });
}

/// The loops of one method, for each number of rows and of vectors that fits the registers.
struct TileLoops {
  using Loop = void (*)(const Tile&);

  Loop of(int64_t rows, int64_t vectors) const {
    return loops[(rows - 1) * panel_vectors + vectors - 1];
  }

  const Loop* loops;
  int64_t most_rows;
};

template <Method How, int MostRows, int MostVectors = panel_vectors>
TileLoops tile_loops() {
  static constexpr auto loops =
      table_of<MostRows * panel_vectors>([]<int Index>() -> TileLoops::Loop {
        if constexpr (Index % panel_vectors >= MostVectors)
          return nullptr;
        else if constexpr (How >= Method::floats)
          return multiply_floats<How, Index / panel_vectors + 1, Index % panel_vectors + 1>;
        else
          return multiply_bytes<How, Index / panel_vectors + 1, Index % panel_vectors + 1>;
      });
  return {loops.data(), MostRows};
}

}  // namespace tenon::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
