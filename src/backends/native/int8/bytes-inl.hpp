// Between vectors of f32 and quantised bytes. Include it after <hwy/highway.h> and lanes-inl.hpp.

#if defined(TENON_NATIVE_INT8_BYTES_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_NATIVE_INT8_BYTES_INL_HPP
#undef TENON_NATIVE_INT8_BYTES_INL_HPP
#else
#define TENON_NATIVE_INT8_BYTES_INL_HPP
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <cmath>

#include "backends/native/int8/grid.hpp"
#include "backends/native/lanes-inl.hpp"
#include "ops/epilogue.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE {

using Integers = hn::Vec<hn::RebindToSigned<D>>;
inline constexpr hn::RebindToSigned<D> di;
inline constexpr hn::RebindToUnsigned<D> du;
/// As many bytes as a vector has floats.
inline constexpr hn::Rebind<uint8_t, D> db;

HWY_INLINE Integers load_bytes(const uint8_t* from, int64_t count) {
  return hn::PromoteTo(di, count == lanes ? hn::LoadU(db, from) : hn::LoadN(db, from, count));
}

/// Reads bytes as their distance from the zero point.
struct Reader {
  explicit Reader(const Grid& grid) : flip(hn::Set(di, grid.flip)), zero(hn::Set(di, grid.zero)) {}

  HWY_INLINE Integers integers(const uint8_t* from, int64_t count) const {
    return hn::Xor(load_bytes(from, count), flip) - zero;
  }
  HWY_INLINE V operator()(const uint8_t* from, int64_t count) const {
    return hn::ConvertTo(d, integers(from, count));
  }

  Integers flip;
  Integers zero;
};

/// Added to a small float, it rounds that to even and leaves the integer in the lowest bits.
inline constexpr float rounder = 0x1.8p23F;

/// Writes numbers of steps, to which `rounder` has been added, as saturated bytes.
struct Writer {
  /// A ReLU or a clip only narrows the range.
  explicit Writer(const Grid& grid, const Activation& bounds = {}) {
    const auto bound = [&](double value) {
      const double steps = std::nearbyint(bounds(value) / grid.scale);
      return rounder + (steps > -grid.zero ? std::min(steps, 255.0 - grid.zero) : -grid.zero);
    };
    double least = rounder - grid.zero;
    double most = least + UINT8_MAX;
    if (bounds) std::tie(least, most) = std::minmax({bound(-HUGE_VAL), bound(HUGE_VAL)});
    low = all(least);
    high = all(most);
    zero = hn::Set(du, grid.zero ^ grid.flip);
    lowest_step = static_cast<int>(least - rounder);
    highest_step = static_cast<int>(most - rounder);
  }

  HWY_INLINE void operator()(V rounded, uint8_t* to, int64_t count) const {
    // x86's maximum gives its second operand for NaN.
    const V raised =
        HWY_ARCH_X86 ? hn::Max(rounded, low) : hn::IfThenElse(rounded > low, rounded, low);
    const auto bytes = hn::TruncateTo(db, hn::BitCast(du, hn::Min(raised, high)) + zero);
    if (count == lanes)
      hn::StoreU(bytes, db, to);
    else
      hn::StoreN(bytes, db, to, count);
  }

  V low;
  V high;
  hn::Vec<decltype(du)> zero;
  int lowest_step;
  int highest_step;
};

/// Writes four vectors of steps, without `rounder`, at once. AVX-512 narrows them faster together.
class WideWriter {
 public:
  WideWriter(const Grid& grid, const Activation& bounds)
      : write_(grid, bounds),
        highest_(all(write_.highest_step)),
        zero_(hn::Set(halves, grid.zero)),
        lowest_(hn::Set(bytes, static_cast<uint8_t>(write_.lowest_step + grid.zero))),
        flip_(hn::Set(bytes, grid.flip)) {}

  /// `steps(i)` gives the vector that starts at element i.
  template <class Steps>
  HWY_INLINE void operator()(const Steps& steps, uint8_t* to) const {
#if HWY_TARGET == HWY_AVX3
    // NaN and what is too low both become the lowest i32.
    const auto whole = [&](int64_t i) HWY_ATTR {
      return Integers{_mm512_maskz_cvtps_epi32(0xFFFF, hn::Min(highest_, steps(i)).raw)};
    };
    const auto pair = [&](int64_t i) HWY_ATTR {
      return hn::SaturatedAdd(hn::ReorderDemote2To(halves, whole(i), whole(i + lanes)), zero_);
    };
    const auto mixed = hn::Max(hn::ReorderDemote2To(bytes, pair(0), pair(2 * lanes)), lowest_);
    HWY_ALIGN static constexpr int32_t order[] = {0, 4, 8,  12, 1, 5, 9,  13,
                                                  2, 6, 10, 14, 3, 7, 11, 15};
    const Integers sorted = hn::TableLookupLanes(hn::BitCast(di, hn::Xor(mixed, flip_)),
                                                 hn::SetTableIndices(di, order));
    hn::StoreU(hn::BitCast(bytes, sorted), bytes, to);
#else
    for (int64_t i = 0; i < 4 * lanes; i += lanes) write_(steps(i) + all(rounder), to + i, lanes);
#endif
  }

 private:
  static constexpr hn::Repartition<int16_t, D> halves{};
  static constexpr hn::Repartition<uint8_t, D> bytes{};

  Writer write_;
  [[maybe_unused]] V highest_;
  [[maybe_unused]] hn::Vec<decltype(halves)> zero_;
  [[maybe_unused]] hn::Vec<decltype(bytes)> lowest_;
  [[maybe_unused]] hn::Vec<decltype(bytes)> flip_;
};

}  // namespace tenon::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
