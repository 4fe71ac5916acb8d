// From packed panels to vectors of codes, scales and values. Include it after <hwy/highway.h>.

#if defined(TENON_NATIVE_BLOCKS_DECODE_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_NATIVE_BLOCKS_DECODE_INL_HPP
#undef TENON_NATIVE_BLOCKS_DECODE_INL_HPP
#else
#define TENON_NATIVE_BLOCKS_DECODE_INL_HPP
#endif

#include <bit>

#include "backends/native/blocks/product.hpp"
#include "backends/native/int8/tiles-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE::blocks {

inline constexpr int unit_quads = unit_terms / quad;
inline constexpr int64_t vector_bytes = lanes * sizeof(float);

/// One group of one panel: a value is scale * code + offset.
struct Affine {
  V scale;
  V offset;
};

/// Those of one slice, whose groups have at least 16 terms.
using SliceScales = Affine[slice_terms / 16];

HWY_INLINE Integers word_at(const uint8_t* unit, int index) {
  return hn::LoadU(di, reinterpret_cast<const int32_t*>(unit + index * vector_bytes));
}

HWY_INLINE Integers each_byte(int value) { return hn::Set(di, value * 0x01010101); }

HWY_INLINE Integers nibbles_of(Integers bytes, int which) {
  return hn::And(which == 0 ? bytes : hn::ShiftRight<4>(bytes), each_byte(15));
}

/// The codes of a unit's quad number `q`, which must be known to the compiler, as bytes.
template <int Bits>
HWY_INLINE Integers codes_of(const uint8_t* unit, int q) {
  if constexpr (Bits == 8) return word_at(unit, q);
  const Integers low = nibbles_of(word_at(unit, q / 2), q % 2);
  if constexpr (Bits == 5 || Bits == 6) {
    constexpr int extra = Bits - 4;
    const Integers high = word_at(unit, 4 + q * extra / 8);
    const int place = q * extra % 8;
    const Integers moved = place < 4   ? hn::ShiftLeftSame(high, 4 - place)
                           : place > 4 ? hn::ShiftRightSame(high, place - 4)
                                       : high;
    return hn::OrAnd(low, moved, each_byte(((1 << extra) - 1) << 4));
  }
  return low;
}

/// One slice of one panel.
struct PanelSlice {
  PanelSlice(const BlockPanels& panels, const BlockArrays& weight, int64_t panel_index,
             int64_t first_unit)
      : panel(panel_index),
        first(first_unit),
        units(std::min(slice_units, panels.units - first)),
        start(weight.data + panel * panels.panel_bytes +
              first / slice_units * panels.slice_bytes()) {}

  int64_t panel;
  int64_t first;
  int64_t units;
  const uint8_t* start;
  int64_t skipped = 0;  ///< The units before those whose values are wanted.
};

HWY_INLINE V halves_at(const uint8_t* header, int index = 0) {
  return load(reinterpret_cast<const Float16*>(header) + index * lanes);
}

HWY_INLINE V signed_bytes_at(const uint8_t* list, int64_t index) {
  return hn::ConvertTo(d,
                       load_as(di, reinterpret_cast<const int8_t*>(list) + index * lanes, lanes));
}

/// With `GivesZeros`, a group's offset is its zero point instead.
template <bool GivesZeros>
void decode_scales_apart(const BlockPanels& panels, const BlockArrays& weight,
                         const PanelSlice& slice, Affine* groups) {
  using enum BlockGeometry::ZeroPoints;
  const BlockGeometry& geometry = panels.geometry;
  const int shift = std::countr_zero(static_cast<uint64_t>(geometry.block));
  const int64_t blocks = geometry.terms >> shift;
  const int64_t end = (slice.first + slice.units) * unit_terms;
  for (int64_t term = slice.first * unit_terms; term < end; term += panels.group) {
    const int64_t at = (slice.panel * blocks + std::min(term >> shift, blocks - 1)) * lanes;
    const V scale = load(weight.scales + at);
    V zero = all(geometry.traits->middle_code());
    if (geometry.zero_points == floats)
      zero = load(static_cast<const float*>(weight.zero_points) + at);
    if (geometry.zero_points == packed)
      zero = PlainReader()(static_cast<const uint8_t*>(weight.zero_points) + at, lanes);
    *groups++ = {scale, GivesZeros ? zero : hn::Neg(scale * zero)};
  }
}

/// As `scale_of`, for all the slice's groups.
HWY_INLINE void decode_scales(const BlockPanels& panels, const BlockArrays& weight,
                              const PanelSlice& slice, Affine* groups) {
  const BlockTraits& traits = *panels.geometry.traits;
  const V below_middle = all(-traits.middle_code());
  const auto each_block = [&](const auto& decode) HWY_ATTR {
    const uint8_t* header = slice.start;
    for (int64_t unit = 0; unit < slice.units; ++unit, header += panels.block_bytes)
      groups[unit] = decode(halves_at(header), header);
  };
  switch (traits.scaling) {
    case Scaling::centred:
      return each_block([&](V factor, const uint8_t*)
                            HWY_ATTR { return Affine{factor, factor * below_middle}; });
    case Scaling::shifted:
      return each_block([](V factor, const uint8_t* header)
                            HWY_ATTR { return Affine{factor, halves_at(header, 1)}; });
    case Scaling::zero_in_factor:
      return each_block([](V factor, const uint8_t* header) HWY_ATTR {
        const Integers bits = load_as(di, reinterpret_cast<const uint16_t*>(header), lanes);
        const V quarters = hn::ConvertTo(d, hn::And(bits, hn::Set(di, zero_bits_of_factor)));
        return Affine{factor, factor * all(-0.25F) * quarters};
      });
    case Scaling::groups_centred: {
      const V factor = halves_at(slice.start);
      for (int64_t g = 0; g < slice_terms / 16; ++g) {
        const V scale = factor * signed_bytes_at(slice.start + 2 * lanes, g);
        groups[g] = {scale, scale * below_middle};
      }
      return;
    }
    case Scaling::groups_shifted: {
      const V factor = halves_at(slice.start);
      const V base = hn::Neg(halves_at(slice.start, 1));
      const uint8_t* const lists = slice.start + 4 * lanes;
      for (int64_t g = 0; g < slice_units; ++g) {
        groups[g] = {factor * signed_bytes_at(lists, g),
                     base * signed_bytes_at(lists, slice_units + g)};
      }
      return;
    }
    default: return decode_scales_apart<false>(panels, weight, slice, groups);
  }
}

/// Writes a vector of values for each term of the slice, `stride` floats apart.
template <int Bits>
HWY_NOINLINE HWY_FLATTEN void decode_values(const BlockPanels& panels, const BlockArrays& weight,
                                            const PanelSlice& slice, float* values,
                                            int64_t stride) {
  SliceScales groups;
  // An f32 scale times a zero point is rounded, and the code of zero would not give 0 with it.
  const bool is_apart = panels.geometry.has_scales_apart();
  if (is_apart)
    decode_scales_apart<true>(panels, weight, slice, groups);
  else
    decode_scales(panels, weight, slice, groups);
  const int halves = panels.group == unit_terms ? 0 : 1;
  for (int64_t unit = slice.skipped; unit < slice.units; ++unit) {
    const uint8_t* const codes = slice.start + panels.header_bytes + unit * panels.unit_stride();
#pragma GCC unroll 8
    for (int q = 0; q < unit_quads; ++q) {
      const Affine group = groups[(unit << halves) + (q / 4 & halves)];
      Integers bytes = codes_of<Bits>(codes, q);
      for (int k = 0; k < quad; ++k, values += stride, bytes = hn::ShiftRight<8>(bytes)) {
        const V code = hn::ConvertTo(d, hn::And(bytes, hn::Set(di, 255)));
        hn::Store(is_apart ? (code - group.offset) * group.scale
                           : hn::MulAdd(code, group.scale, group.offset),
                  d, values);
      }
    }
  }
}

inline auto value_decoder(const BlockPanels& panels) {
  const int bits = panels.geometry.traits->bits;
  if (bits <= 5) return bits == 4 ? decode_values<4> : decode_values<5>;
  return bits == 6 ? decode_values<6> : decode_values<8>;
}

}  // namespace tenon::native::HWY_NAMESPACE::blocks
HWY_AFTER_NAMESPACE();

#endif
