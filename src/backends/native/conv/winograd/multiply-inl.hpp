// The matrix products of Winograd convolution: a few rows by one panel, summed in registers.

#if defined(TENON_NATIVE_WINOGRAD_MULTIPLY_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_NATIVE_WINOGRAD_MULTIPLY_INL_HPP
#undef TENON_NATIVE_WINOGRAD_MULTIPLY_INL_HPP
#else
#define TENON_NATIVE_WINOGRAD_MULTIPLY_INL_HPP
#endif

#include <hwy/highway.h>

#include <algorithm>

#include "backends/native/conv/winograd/points-inl.hpp"
#include "backends/native/conv/winograd/routines.hpp"
#include "backends/native/matmul/tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::native::winograd::HWY_NAMESPACE {

using native::HWY_NAMESPACE::RegisterTile;
using native::HWY_NAMESPACE::table_of;

inline constexpr int panel = 2 * lanes;
inline constexpr int line_floats = line_bytes / sizeof(float);
inline constexpr int max_rows = native::HWY_NAMESPACE::rows_in_registers(2);

HWY_INLINE void fetch_to_l2(const void* address) { __builtin_prefetch(address, 0, 2); }

/// The sums of one product, and its place in the right matrix.
template <int Rows>
class Accumulator {
 public:
  HWY_INLINE explicit Accumulator(const Product& product)
      : right_(product.right),
        upcoming_(reinterpret_cast<const char*>(product.upcoming)),
        upcoming_step_(product.upcoming_step),
        extra_(product.extra),
        extra_lines_(product.extra_lines) {
    if (!product.continues) return;
    sums_.each([&](int row, int v, Vector& sum)
                   HWY_ATTR { sum = load(product.result + row * panel + v * lanes); });
  }

  /// To be called once for each vector of depth.
  HWY_INLINE void fetch_extra() {
    for (int64_t n = 0; n < extra_lines_; ++n, extra_ += line_bytes) fetch_to_l2(extra_);
  }

  /// Takes one step of depth, given that step's column of the left matrix.
  HWY_INLINE void step(const float* left, int row_stride) {
    fetch_to_l2(upcoming_);
    if constexpr (panel > line_floats) fetch_to_l2(upcoming_ + line_bytes);
    upcoming_ += upcoming_step_;
    sums_.add([&](int row) HWY_ATTR { return splat(left[row * row_stride]); },
              [&](int v) HWY_ATTR { return load(right_ + v * lanes); });
    right_ += panel;
  }

  HWY_INLINE void write(float* result) {
    sums_.each([&](int row, int v, Vector sum)
                   HWY_ATTR { store(sum, result + row * panel + v * lanes); });
  }

 private:
  RegisterTile<Rows, 2> sums_;
  const float* right_;
  const char* upcoming_;
  int64_t upcoming_step_;
  const std::byte* extra_;
  int64_t extra_lines_;
};

template <int Rows>
HWY_FLATTEN void multiply_rows(const Product& product) {
  Accumulator<Rows> sums(product);
  const float* chunk = product.left;
  for (int64_t remaining = product.depth; remaining > 0; remaining -= lanes) {
    sums.fetch_extra();
    const float* ahead = chunk + 2 * Rows * lanes;
    const float* const end = chunk + std::min<int64_t>(remaining, lanes);
    HWY_UNROLL(1)
    for (const float* left = chunk; left != end; ++left, ahead += Rows) {
      // Narrower vectors use the left matrix slowly enough for the hardware to keep up.
      if constexpr (lanes == line_floats) __builtin_prefetch(ahead);
      sums.step(left, lanes);
    }
    chunk += Rows * lanes;
  }
  sums.write(product.result);
}

template <int Rows>
HWY_FLATTEN void multiply_transposed_rows(int64_t left_stride, int64_t ahead,
                                          const Product& product) {
  Accumulator<Rows> sums(product);
  for (int n = 0; n < Rows * panel; n += line_floats) __builtin_prefetch(product.result + n, 1);
  const float* left = product.left;
  for (int64_t remaining = product.depth; remaining > 0; remaining -= lanes) {
    sums.fetch_extra();
    HWY_UNROLL(1)
    for (int64_t n = std::min<int64_t>(remaining, lanes); n > 0; --n, left += left_stride) {
      __builtin_prefetch(left + ahead + Rows - 1);
      sums.step(left, 1);
    }
  }
  sums.write(product.result);
}

inline void multiply(int rows, const Product& product) {
  static constexpr auto table =
      table_of<max_rows>([]<int Row>() { return &multiply_rows<Row + 1>; });
  table[rows - 1](product);
}

inline void multiply_transposed(int rows, int64_t left_stride, int64_t ahead,
                                const Product& product) {
  static constexpr auto table =
      table_of<max_rows>([]<int Row>() { return &multiply_transposed_rows<Row + 1>; });
  table[rows - 1](left_stride, ahead, product);
}

}  // namespace tenon::native::winograd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
