// Turns keys into the panels that attention multiplies by. Include it after <hwy/highway.h>.

#if defined(TENON_NATIVE_ATTENTION_TRANSPOSE_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_NATIVE_ATTENTION_TRANSPOSE_INL_HPP
#undef TENON_NATIVE_ATTENTION_TRANSPOSE_INL_HPP
#else
#define TENON_NATIVE_ATTENTION_TRANSPOSE_INL_HPP
#endif

#include "backends/native/simd/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE {

/// Writes the rows of `from` as the columns of `to`.
inline void transpose(const float* from, int64_t from_stride, int64_t rows, int64_t columns,
                      float* to, int64_t to_stride) {
  int64_t row = 0;
#if HWY_TARGET != HWY_SCALAR
  const hn::FixedTag<float, 4> four;
  for (; columns % 4 == 0 && row + 4 <= rows; row += 4) {
    for (int64_t column = 0; column < columns; column += 4) {
      const float* in = from + row * from_stride + column;
      float* out = to + column * to_stride + row;
      const auto r0 = hn::LoadU(four, in);
      const auto r1 = hn::LoadU(four, in + from_stride);
      const auto r2 = hn::LoadU(four, in + 2 * from_stride);
      const auto r3 = hn::LoadU(four, in + 3 * from_stride);
      const auto even_low = hn::InterleaveLower(four, r0, r2);
      const auto odd_low = hn::InterleaveLower(four, r1, r3);
      const auto even_high = hn::InterleaveUpper(four, r0, r2);
      const auto odd_high = hn::InterleaveUpper(four, r1, r3);
      hn::StoreU(hn::InterleaveLower(four, even_low, odd_low), four, out);
      hn::StoreU(hn::InterleaveUpper(four, even_low, odd_low), four, out + to_stride);
      hn::StoreU(hn::InterleaveLower(four, even_high, odd_high), four, out + 2 * to_stride);
      hn::StoreU(hn::InterleaveUpper(four, even_high, odd_high), four, out + 3 * to_stride);
    }
  }
#endif
  for (; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      to[column * to_stride + row] = from[row * from_stride + column];
    }
  }
}

}  // namespace tenon::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
