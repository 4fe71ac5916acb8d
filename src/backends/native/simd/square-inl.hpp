// A square of floats in registers. Include it after <hwy/highway.h>.

#if defined(TENON_NATIVE_SQUARE_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_NATIVE_SQUARE_INL_HPP
#undef TENON_NATIVE_SQUARE_INL_HPP
#else
#define TENON_NATIVE_SQUARE_INL_HPP
#endif

#include "backends/native/simd/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE {

/// Transposes the square of vectors that `read(n)` reads, and hands it to `write(n, vector)`.
template <class Read, class Write>
HWY_INLINE void transpose_square(const Read& read, const Write& write) {
  V rows[lanes];
  HWY_UNROLL(16)
  for (int n = 0; n < lanes; ++n) rows[n] = read(n);
  HWY_UNROLL(4)
  for (int round = 1; round < lanes; round *= 2) {
#if HWY_TARGET != HWY_SCALAR  // One lane needs no shuffling, and has no such operation.
    V mixed[lanes];
    HWY_UNROLL(8)
    for (int n = 0; n < lanes / 2; ++n) {
      mixed[2 * n] = hn::InterleaveWholeLower(d, rows[n], rows[n + lanes / 2]);
      mixed[2 * n + 1] = hn::InterleaveWholeUpper(d, rows[n], rows[n + lanes / 2]);
    }
    HWY_UNROLL(16)
    for (int n = 0; n < lanes; ++n) rows[n] = mixed[n];
#endif
  }
  HWY_UNROLL(16)
  for (int n = 0; n < lanes; ++n) write(n, rows[n]);
}

}  // namespace tenon::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
