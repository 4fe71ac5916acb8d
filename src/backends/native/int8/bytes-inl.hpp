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
#include "backends/native/simd/lanes-inl.hpp"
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

// The helpers below hold scalars, so that a copy costs little; loops broadcast them once.

/// Reads bytes as their distance from the zero point.
struct Reader {
  explicit Reader(const Grid& grid) : flip(grid.flip), zero(grid.zero) {}

  HWY_INLINE Integers integers(const uint8_t* from, int64_t count) const {
    return hn::Xor(load_bytes(from, count), hn::Set(di, flip)) - hn::Set(di, zero);
  }
  HWY_INLINE V operator()(const uint8_t* from, int64_t count) const {
    return hn::ConvertTo(d, integers(from, count));
  }

  int32_t flip;
  int32_t zero;
};

/// Reads bytes as they are.
struct PlainReader {
  HWY_INLINE V operator()(const uint8_t* from, int64_t count) const {
    return hn::ConvertTo(d, load_bytes(from, count));
  }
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
    low = static_cast<float>(least);
    high = static_cast<float>(most);
    zero = grid.zero ^ grid.flip;
  }

  HWY_INLINE V saturated(V rounded) const {
    // x86's maximum gives its second operand for NaN.
    const V least = hn::Set(d, low);
    const V raised =
        HWY_ARCH_X86 ? hn::Max(rounded, least) : hn::IfThenElse(rounded > least, rounded, least);
    return hn::Min(raised, hn::Set(d, high));
  }

  HWY_INLINE void operator()(V rounded, uint8_t* to, int64_t count) const {
    const auto bytes = hn::TruncateTo(db, hn::BitCast(du, saturated(rounded)) + hn::Set(du, zero));
    if (count == lanes)
      hn::StoreU(bytes, db, to);
    else
      hn::StoreN(bytes, db, to, count);
  }

  float low;
  float high;
  uint32_t zero;
};

/// Writes four vectors of steps, without `rounder`, at once. AVX-512 narrows them faster together.
class WideWriter {
 public:
  WideWriter(const Grid& grid, const Activation& bounds)
      : write_(grid, bounds),
        highest_(write_.high - rounder),
        zeros_(grid.zero * 0x00010001U),
        lowest_((static_cast<int>(write_.low - rounder) + grid.zero) * 0x01010101U),
        flips_(grid.flip * 0x01010101U) {}

  /// `steps(i)` gives the vector that starts at element i.
  template <class Steps>
  HWY_INLINE void operator()(const Steps& steps, uint8_t* to) const {
#if HWY_TARGET == HWY_AVX3
    // NaN and what is too low both become the lowest i32.
    const auto whole = [&](int64_t i) HWY_ATTR {
      return Integers{
          _mm512_maskz_cvtps_epi32(0xFFFF, hn::Min(hn::Set(d, highest_), steps(i)).raw)};
    };
    const auto pair = [&](int64_t i) HWY_ATTR {
      return hn::SaturatedAdd(hn::ReorderDemote2To(halves, whole(i), whole(i + lanes)),
                              hn::BitCast(halves, hn::Set(du, zeros_)));
    };
    const auto mixed = hn::Max(hn::ReorderDemote2To(bytes, pair(0), pair(2 * lanes)),
                               hn::BitCast(bytes, hn::Set(du, lowest_)));
    HWY_ALIGN static constexpr int32_t order[] = {0, 4, 8,  12, 1, 5, 9,  13,
                                                  2, 6, 10, 14, 3, 7, 11, 15};
    const Integers sorted =
        hn::TableLookupLanes(hn::BitCast(di, hn::Xor(hn::BitCast(du, mixed), hn::Set(du, flips_))),
                             hn::SetTableIndices(di, order));
    hn::StoreU(hn::BitCast(bytes, sorted), bytes, to);
#else
    for (int64_t i = 0; i < 4 * lanes; i += lanes) write_(steps(i) + all(rounder), to + i, lanes);
#endif
  }

  /// Writes any number of bytes, from `steps(i, count)`.
  template <class Steps>
  HWY_INLINE void stretch(const Steps& steps, uint8_t* to, int64_t size) const {
    int64_t done = 0;
    for (; done + 4 * lanes <= size; done += 4 * lanes)
      (*this)([&](int64_t i) HWY_ATTR { return steps(done + i, lanes); }, to + done);
    for (; done < size; done += lanes) {
      const int64_t count = std::min(lanes, size - done);
      write_(steps(done, count) + all(rounder), to + done, count);
    }
  }

 private:
  static constexpr hn::Repartition<int16_t, D> halves{};
  static constexpr hn::Repartition<uint8_t, D> bytes{};

  Writer write_;
  [[maybe_unused]] float highest_;
  // Halves and bytes are repeated to fill a lane.
  [[maybe_unused]] uint32_t zeros_;
  [[maybe_unused]] uint32_t lowest_;
  [[maybe_unused]] uint32_t flips_;
};

/// The steps of y in the sum of two quantised operands.
class Adder {
 public:
  Adder(const Grid& a, const Grid& b, const Grid& y)
      : a_step_(a.scale / y.scale),
        b_step_(b.scale / y.scale),
        // Zero points can go into one shift, unless so large a shift would cost precision.
        takes_bytes_(a.flip == 0 && b.flip == 0 && std::fabs(a_step_) + std::fabs(b_step_) < 16),
        shift_(takes_bytes_ ? static_cast<float>(-1.0 * a_step_ * a.zero - 1.0 * b_step_ * b.zero)
                            : 0) {}

  /// Whether operands are the bytes as they are, rather than what a Reader gives.
  bool takes_bytes() const { return takes_bytes_; }

  HWY_INLINE V operator()(V a, V b) const {
    return hn::MulAdd(a, hn::Set(d, a_step_),
                      hn::MulAdd(b, hn::Set(d, b_step_), hn::Set(d, shift_)));
  }

 private:
  float a_step_;
  float b_step_;
  bool takes_bytes_;
  float shift_;
};

}  // namespace tenon::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
