// The innermost loops of linear layers on blocks. Include it after <hwy/highway.h>.
//
// Every loop adds a sum's terms in the same order and with the same steps, whatever the shape of
// its tile. That is why a row's result does not depend on the other rows.

#if defined(TENON_NATIVE_BLOCKS_TILES_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_NATIVE_BLOCKS_TILES_INL_HPP
#undef TENON_NATIVE_BLOCKS_TILES_INL_HPP
#else
#define TENON_NATIVE_BLOCKS_TILES_INL_HPP
#endif

#include "backends/native/blocks/decode-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE::blocks {

inline constexpr int bundle_panels = panels_in_bundle(lanes);
inline constexpr int tile_panels = 2;
/// Each sum has a register for its group's integer, and with 32 registers one for its total too.
inline constexpr int integer_rows = vector_registers == 32 ? 6 : 4;
/// For up to two tiles of this many rows, unpacking twice is quicker than a pass that stores the
/// codes.
inline constexpr int packed_rows = 4;
inline constexpr int float_rows = addressed_rows(tile_panels);

/// How codes of `Bits` bits, in groups of `Group`, are multiplied by bytes.
template <Method With, int Bits, int Group>
struct Dot {
  static constexpr Method method = With;
  static constexpr int group = Group;
  static constexpr int groups = unit_terms / Group;  ///< In a unit.
  static constexpr int quads = Group / quad;
  /// Without VNNI products are added in pairs to i16, which 8-bit codes would overflow, or else
  /// codes are taken as signed. Their two nibbles are then multiplied apart.
  static constexpr int planes = With != Method::vnni && Bits == 8 ? 2 : 1;
  /// The quads that fit an i16: 8 of 4 bits, 4 of 5, and 2 of 6.
  static constexpr int depth =
      std::min(quads, INT16_MAX / (2 * 127 * (planes == 2 ? 15 : (1 << Bits) - 1)));
  /// Of one panel's unit, once it is unpacked.
  static constexpr int unpacked_vectors = planes * unit_quads + 2 * groups;

  HWY_INLINE static Integers plane_of(Integers codes, int plane) {
    return planes == 1 ? codes : nibbles_of(codes, plane);
  }
};

/// The exact dot products of one group, from `codes(vector, quad, plane)`.
template <class How, int Rows, int Vectors, class Codes>
HWY_INLINE IntegerTile<Rows, Vectors> dot_products(const RoundedUnit* const (&x)[Rows],
                                                   int64_t unit, int first_quad,
                                                   const Codes& codes) {
  const auto add_quad = [&](auto& sums, int q, int plane, const auto& step) HWY_ATTR {
    const auto left = [&](int row) HWY_ATTR {
      return repeat_quad(reinterpret_cast<const uint8_t*>(x[row][unit].codes) + q * quad);
    };
    sums.add(left, [&](int v) HWY_ATTR { return codes(v, q, plane); }, step);
  };
  IntegerTile<Rows, Vectors> dots;
  if constexpr (How::method != Method::widening) {
#pragma GCC unroll 2
    for (int plane = How::planes - 1; plane >= 0; --plane) {
#pragma GCC unroll 8
      for (int q = 0; q < How::quads; ++q) {
        add_quad(dots, first_quad + q, plane,
                 [](Integers sum, Integers bytes, Integers weights)
                     HWY_ATTR { return settled(add_quads<How::method>(sum, weights, bytes)); });
      }
      if (plane > 0)
        dots.each([](int, int, Integers& dot) HWY_ATTR { dot = hn::ShiftLeft<4>(dot); });
    }
  } else {
    constexpr hn::Repartition<int16_t, D> halves;
    constexpr int runs = How::quads / How::depth;
#pragma GCC unroll 8
    for (int run = 0; run < runs * How::planes; ++run) {
      IntegerTile<Rows, Vectors> pairs;
#pragma GCC unroll 8
      for (int q = 0; q < How::depth; ++q) {
        add_quad(pairs, first_quad + run % runs * How::depth + q, run / runs,
                 [&](Integers sum, Integers bytes, Integers weights) HWY_ATTR {
                   const auto more = hn::BitCast(halves, sum) + byte_pairs(weights, bytes);
                   return settled(hn::BitCast(di, more));
                 });
      }
      const auto weight = hn::Set(halves, run < runs ? 1 : 16);
      dots.each([&](int row, int v, Integers& dot) HWY_ATTR {
        dot = dot + hn::WidenMulPairwiseAdd(di, hn::BitCast(halves, pairs.at(row, v)), weight);
      });
    }
  }
  return dots;
}

/// Adds one unit to the totals. `affine(vector, group)` scales its codes.
template <class How, int Rows, int Vectors, class Codes, class Scales>
HWY_INLINE void add_unit(const RoundedUnit* const (&x)[Rows], int64_t unit, const Codes& codes,
                         const Scales& affine, RegisterTile<Rows, Vectors>& totals) {
#pragma GCC unroll 2
  for (int g = 0; g < How::groups; ++g) {
    const auto dots = dot_products<How, Rows, Vectors>(x, unit, g * How::quads, codes);
    totals.each([&](int row, int v, V& total) HWY_ATTR {
      const RoundedUnit& left = x[row][unit];
      const Affine& right = affine(v, g);
      total = hn::MulAdd(hn::ConvertTo(d, dots.at(row, v)), right.scale * all(left.scale), total);
      total = hn::MulAdd(right.offset, all(How::groups == 1 ? left.sum : left.half_sums[g]), total);
    });
  }
}

/// Adds the bias and the residual to `vectors` sums in each of `rows` rows, and stores them.
HWY_INLINE void finish_sums(const BlockProduct& product, const V* sums, int64_t first_row,
                            int64_t rows, int64_t panel, int vectors) {
  const int64_t features = product.panels.geometry.rows;
  for (int v = 0; v < vectors && (panel + v) * lanes < features; ++v) {
    const int64_t column = (panel + v) * lanes;
    const int64_t count = std::min(lanes, features - column);
    const V bias = product.bias != nullptr ? load(product.bias + column, count) : all(0);
    for (int64_t row = 0; row < rows; ++row) {
      const int64_t at = (first_row + row) * features + column;
      V sum = sums[row * vectors + v] + bias;
      if (product.residual != nullptr) sum = sum + load(product.residual + at, count);
      store(sum, product.y + at, count);
    }
  }
}

template <int Rows, int Vectors>
HWY_INLINE void hand_over(RegisterTile<Rows, Vectors>& totals, V* sums) {
  totals.each([&](int row, int v, V total) HWY_ATTR { sums[row * Vectors + v] = total; });
}

/// Fetches a range of memory in a given number of steps.
struct Fetcher {
  Fetcher(const void* start, int64_t bytes, int64_t steps)
      : ahead(reinterpret_cast<uintptr_t>(start)), step(ceil_div(bytes, steps)) {}

  /// It takes what a StreamFetcher does, and needs neither.
  template <int64_t Bytes = 0>
  HWY_INLINE void fetch(const void* /*now*/ = nullptr) {
    for (int64_t at = 0; at < step; at += 64)
      __builtin_prefetch(reinterpret_cast<const void*>(ahead + at), 0, 2);
    ahead += step;
  }

  uintptr_t ahead;
  int64_t step;
};

/// One row reads a bundle's panels side by side, and is bound by memory. This fetches each of them
/// a little ahead, and from its end on the same panel of the next bundle.
class StreamFetcher {
 public:
  StreamFetcher(const BlockProduct& product, const BlockTask& task)
      : panel_bytes_(product.panels.panel_bytes),
        start_(reinterpret_cast<uintptr_t>(product.weight.data) +
               task.bundle * bundle_panels * panel_bytes_),
        jump_(((task.next_bundle - task.bundle) * bundle_panels - 1) * panel_bytes_) {}

  /// `Bytes` of each panel, for a step that is at `now` in the first.
  template <int64_t Bytes>
  HWY_INLINE void fetch(const void* now) const {
    uintptr_t ahead = reinterpret_cast<uintptr_t>(now) + lead;
    if (ahead >= start_ + panel_bytes_) ahead += jump_;
#pragma GCC unroll 4
    for (int v = 0; v < bundle_panels; ++v, ahead += panel_bytes_) {
#pragma GCC unroll 16
      for (int64_t at = 0; at < Bytes; at += 64)
        __builtin_prefetch(reinterpret_cast<const void*>(ahead + at));
    }
  }

 private:
  /// A quarter of the first-level cache in all. Fetching only into the second is 8% slower on Ice
  /// Lake.
  static constexpr int64_t lead = 8192 / bundle_panels;

  int64_t panel_bytes_;
  uintptr_t start_;
  int64_t jump_;
};

/// At most `Rows` rows times some panels, whose codes are unpacked in registers.
template <class How, int Bits, int Rows, int Vectors, class Fetch>
HWY_NOINLINE HWY_FLATTEN void multiply_packed(const BlockProduct& product, Share rows,
                                              int64_t panel, Fetch& shared, V* sums) {
  const BlockPanels& panels = product.panels;
  const int64_t units = ceil_div(product.terms, unit_terms);
  const int64_t panel_bytes = panels.panel_bytes;
  const int64_t unit_stride = panels.unit_stride();
  const RoundedUnit* x[Rows];
  for (int row = 0; row < Rows; ++row)
    x[row] = product.rounded + std::min(rows.begin + row, rows.end - 1) * units;
  Fetch ahead = shared;
  RegisterTile<Rows, Vectors> totals;
  SliceScales scales[Vectors];
  for (int64_t first = 0; first < units; first += slice_units) {
    for (int v = 0; v < Vectors; ++v)
      decode_scales(panels, product.weight, {panels, product.weight, panel + v, first}, scales[v]);
    const uint8_t* codes =
        PanelSlice(panels, product.weight, panel, first).start + panels.header_bytes;
    for (int64_t i = 0; i < std::min(slice_units, units - first); ++i, codes += unit_stride) {
      ahead.template fetch<Bits * vector_bytes + 4 * lanes>(codes);
      add_unit<How>(
          x, first + i,
          [&](int v, int q, int plane)
              HWY_ATTR { return How::plane_of(codes_of<Bits>(codes + v * panel_bytes, q), plane); },
          [&](int v, int g) HWY_ATTR -> const Affine& { return scales[v][i * How::groups + g]; },
          totals);
    }
  }
  shared = ahead;
  hand_over(totals, sums);
}

/// A unit of a tile's panels with a byte for each code, for several rows to share.
template <class How>
struct UnpackedUnit {
  Integers codes[How::planes][unit_quads][tile_panels];
  Affine scales[How::groups][tile_panels];
};

template <class How, int Bits>
HWY_NOINLINE HWY_FLATTEN void unpack_panels(const BlockProduct& product, int64_t panel,
                                            UnpackedUnit<How>* unpacked) {
  const BlockPanels& panels = product.panels;
  for (int64_t first = 0; first < panels.units; first += slice_units) {
    for (int v = 0; v < tile_panels; ++v) {
      const PanelSlice slice(panels, product.weight, panel + v, first);
      SliceScales scales;
      decode_scales(panels, product.weight, slice, scales);
      for (int64_t i = 0; i < slice.units; ++i) {
        UnpackedUnit<How>& unit = unpacked[first + i];
        const uint8_t* const codes = slice.start + panels.header_bytes + i * panels.unit_stride();
#pragma GCC unroll 8
        for (int q = 0; q < unit_quads; ++q) {
          const Integers bytes = codes_of<Bits>(codes, q);
          for (int plane = 0; plane < How::planes; ++plane)
            unit.codes[plane][q][v] = How::plane_of(bytes, plane);
        }
        for (int g = 0; g < How::groups; ++g) unit.scales[g][v] = scales[i * How::groups + g];
      }
    }
  }
}

template <class How, int Rows>
HWY_NOINLINE HWY_FLATTEN void multiply_unpacked(const RoundedUnit* first_row, int64_t units,
                                                const UnpackedUnit<How>* unpacked, Fetcher& shared,
                                                V* sums) {
  const RoundedUnit* x[Rows];
  for (int row = 0; row < Rows; ++row) x[row] = first_row + row * units;
  Fetcher ahead = shared;
  RegisterTile<Rows, tile_panels> totals;
  for (int64_t i = 0; i < units; ++i) {
    ahead.fetch();
    const UnpackedUnit<How>& unit = unpacked[i];
    add_unit<How>(
        x, i, [&](int v, int q, int plane) HWY_ATTR { return settled(unit.codes[plane][q][v]); },
        [&](int v, int g) HWY_ATTR -> const Affine& { return unit.scales[g][v]; }, totals);
  }
  shared = ahead;
  hand_over(totals, sums);
}

/// `weights` has a vector for each term, and the next panel's lie `panel_stride` further.
template <class T, int Rows, int Vectors, class Fetch = Fetcher>
HWY_NOINLINE HWY_FLATTEN void multiply_values(const float* x, int64_t row_stride, int64_t terms,
                                              const T* weights, int64_t panel_stride, Fetch& shared,
                                              V* sums) {
  Fetch ahead = shared;
  RegisterTile<Rows, Vectors> totals;
  const auto add_term = [&](int64_t k) HWY_ATTR {
    totals.add([&](int row) HWY_ATTR { return all(x[row * row_stride + k]); },
               [&](int v) HWY_ATTR { return load(weights + v * panel_stride + k * lanes); });
  };
  int64_t k = 0;
  for (; k + quad <= terms; k += quad) {
    ahead.template fetch<quad * lanes * sizeof(T)>(weights + k * lanes);
#pragma GCC unroll 4
    for (int j = 0; j < quad; ++j) add_term(k + j);
  }
#pragma GCC unroll 1
  for (; k < terms; ++k) add_term(k);
  shared = ahead;
  hand_over(totals, sums);
}

/// For 1 to `float_rows` rows.
template <class T>
inline constexpr auto float_tiles =
    table_of<float_rows>([]<int Index>() { return multiply_values<T, Index + 1, tile_panels>; });

}  // namespace tenon::native::HWY_NAMESPACE::blocks
HWY_AFTER_NAMESPACE();

#endif
