// The matrix products of Winograd convolution: a few rows by one panel, summed in registers.

#if defined(TENON_NATIVE_WINOGRAD_MULTIPLY_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_NATIVE_WINOGRAD_MULTIPLY_INL_HPP
#undef TENON_NATIVE_WINOGRAD_MULTIPLY_INL_HPP
#else
#define TENON_NATIVE_WINOGRAD_MULTIPLY_INL_HPP
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <utility>

#include "backends/native/conv/winograd/points-inl.hpp"
#include "backends/native/conv/winograd/routines.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::native::winograd::HWY_NAMESPACE {

inline constexpr int panel = 2 * lanes;
inline constexpr int line_floats = line_bytes / sizeof(float);
// Two sums for each row, two vectors of the right matrix and one of the left must fit.
inline constexpr int max_rows = HWY_ARCH_X86 && HWY_TARGET > HWY_AVX3 ? 6 : 14;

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
    HWY_UNROLL(16)
    for (int row = 0; row < Rows; ++row) sums_[row][0] = sums_[row][1] = hn::Zero(d);
    if (!product.continues) return;
    HWY_UNROLL(16)
    for (int row = 0; row < Rows; ++row) {
      sums_[row][0] = load(product.result + row * panel);
      sums_[row][1] = load(product.result + row * panel + lanes);
    }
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
    const Vector low = load(right_);
    const Vector high = load(right_ + lanes);
    right_ += panel;
    HWY_UNROLL(16)
    for (int row = 0; row < Rows; ++row) {
      const Vector factor = splat(left[row * row_stride]);
      sums_[row][0] = hn::MulAdd(factor, low, sums_[row][0]);
      sums_[row][1] = hn::MulAdd(factor, high, sums_[row][1]);
    }
  }

  HWY_INLINE void write(float* result) const {
    HWY_UNROLL(16)
    for (int row = 0; row < Rows; ++row) {
      store(sums_[row][0], result + row * panel);
      store(sums_[row][1], result + row * panel + lanes);
    }
  }

 private:
  Vector sums_[Rows][2];
  const float* right_;
  const char* upcoming_;
  int64_t upcoming_step_;
  const std::byte* extra_;
  int64_t extra_lines_;
};

template <int Rows>
void multiply_rows(const Product& product) {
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
void multiply_transposed_rows(int64_t left_stride, int64_t ahead, const Product& product) {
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
  static constexpr auto table = []<int... Row>(std::integer_sequence<int, Row...>) {
    return std::array{&multiply_rows<Row + 1>...};
  }(std::make_integer_sequence<int, max_rows>());
  table[rows - 1](product);
}

inline void multiply_transposed(int rows, int64_t left_stride, int64_t ahead,
                                const Product& product) {
  static constexpr auto table = []<int... Row>(std::integer_sequence<int, Row...>) {
    return std::array{&multiply_transposed_rows<Row + 1>...};
  }(std::make_integer_sequence<int, max_rows>());
  table[rows - 1](left_stride, ahead, product);
}

}  // namespace tenon::native::winograd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
