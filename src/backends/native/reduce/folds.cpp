#include "backends/native/reduce/folds.hpp"

#include <algorithm>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/native/reduce/folds.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/native/simd/lanes-inl.hpp"
#include "backends/native/simd/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE {
namespace {

using Kind = Fold::Kind;

template <Kind K>
struct Loops {
  static constexpr bool adds = K == Kind::sum || K == Kind::exp_sum;
  static constexpr double identity = adds ? 0 : K == Kind::max ? -HUGE_VAL : HUGE_VAL;

  static HWY_INLINE V term(const float* x, int64_t count, V shift) {
    if constexpr (K == Kind::exp_sum)
      return math::exp_bounded(d, load(x, count) - shift);
    else
      return load(x, count);
  }

  static HWY_INLINE V join(V a, V b) {
    if constexpr (adds)
      return a + b;
    else
      return hn::IfThenElse(hn::Or(K == Kind::max ? b > a : b < a, hn::IsNaN(b)), b, a);
  }

  /// Four whole or partial vectors that lie `step` apart.
  static HWY_INLINE V four(const float* x, int64_t step, int64_t count, V shift) {
    return join(join(term(x, count, shift), term(x + step, count, shift)),
                join(term(x + 2 * step, count, shift), term(x + 3 * step, count, shift)));
  }

  static HWY_INLINE V block(const float* x, int64_t size, V shift) {
    V total = all(identity);
    for (; size >= 4 * lanes; size -= 4 * lanes, x += 4 * lanes) {
      total = join(total, four(x, lanes, lanes, shift));
    }
    for_vectors(size, [&](int64_t i, int64_t count) HWY_ATTR {
      total = join(total, first_lanes(term(x + i, count, shift), count, all(identity)));
    });
    return total;
  }

  static HWY_FLATTEN double run(const float* x, int64_t count, float shift) {
    if constexpr (adds) {
      // Short blocks in f32 and their total in f64: the error does not grow with the length.
      constexpr int64_t block_size = 64 * lanes;
      double total = 0;
      for (int64_t i = 0; i < count; i += block_size) {
        total += hn::ReduceSum(d, block(x + i, std::min(block_size, count - i), all(shift)));
      }
      return total;
    } else {
      const V best = block(x, count, all(shift));
      if (!hn::AllFalse(d, hn::IsNaN(best))) return NAN;
      return K == Kind::max ? hn::ReduceMax(d, best) : hn::ReduceMin(d, best);
    }
  }

  static HWY_FLATTEN void columns(const float* x, int64_t rows, int64_t step, int64_t width,
                                  const float* shifts, float* results) {
    std::fill_n(results, width, static_cast<float>(identity));
    // Few columns would each wait for their own last store, so they stay in a register for longer.
    constexpr int64_t tall = 16;
    for (; width <= 8 * lanes && rows >= tall; rows -= tall, x += tall * step) {
      for_vectors(width, [&](int64_t i, int64_t count) HWY_ATTR {
        const V shift = K == Kind::exp_sum ? load(shifts + i, count) : all(0);
        V part = four(x + i, step, count, shift);
        for (int64_t row = 4; row < tall; row += 4)
          part = join(part, four(x + row * step + i, step, count, shift));
        store(join(load(results + i, count), part), results + i, count);
      });
    }
    while (rows > 0) {
      const int64_t taken = rows >= 4 ? 4 : 1;
      for_vectors(width, [&](int64_t i, int64_t count) HWY_ATTR {
        const V shift = K == Kind::exp_sum ? load(shifts + i, count) : all(0);
        const V part = taken == 4 ? four(x + i, step, count, shift) : term(x + i, count, shift);
        store(join(load(results + i, count), part), results + i, count);
      });
      rows -= taken;
      x += taken * step;
    }
  }
};

Fold fold_of(Kind kind) {
  switch (kind) {
    case Kind::sum: return {Loops<Kind::sum>::run, Loops<Kind::sum>::columns};
    case Kind::max: return {Loops<Kind::max>::run, Loops<Kind::max>::columns};
    case Kind::min: return {Loops<Kind::min>::run, Loops<Kind::min>::columns};
    default: return {Loops<Kind::exp_sum>::run, Loops<Kind::exp_sum>::columns};
  }
}

}  // namespace
}  // namespace tenon::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::native {

HWY_EXPORT(fold_of);

Fold find_fold(Fold::Kind kind) { return HWY_DYNAMIC_DISPATCH(fold_of)(kind); }

}  // namespace tenon::native
#endif
