#include "backends/native/reduce/folds.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/shapes.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/native/reduce/folds.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/native/simd/lanes-inl.hpp"
#include "backends/native/simd/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE {
namespace {

template <Fold::Kind K, class T, class Stored>
struct FoldLoops {
  using enum Fold::Kind;
  using Vec = VecOf<T>;
  using Limits = std::numeric_limits<T>;
  static constexpr TagOf<T> tag{};
  static constexpr int64_t width = lanes_of<T>;
  static constexpr bool adds = K == sum || K >= exp_sum;
  using Total = std::conditional_t<adds && std::is_same_v<T, float>, double, T>;
  static constexpr T highest = Limits::has_infinity ? Limits::infinity() : Limits::max();
  static constexpr T lowest = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
  static constexpr T identity = K == max ? lowest : K == min ? highest : K == prod;

  static HWY_INLINE Vec term(const Stored* x, int64_t count, Vec shift) {
    if constexpr (K == exp_sum)
      return math::exp_bounded(tag, load_as(tag, x, count) - shift);
    else if constexpr (K == abs_sum)
      return hn::Abs(load_as(tag, x, count));
    else if constexpr (K == square_sum)
      return load_as(tag, x, count) * load_as(tag, x, count);
    else
      return load_as(tag, x, count);
  }

  static HWY_INLINE Vec join(Vec a, Vec b) {
    if constexpr (adds)
      return a + b;
    else if constexpr (K == prod)
      return a * b;
    else if constexpr (std::is_integral_v<T>)
      return K == max ? hn::Max(a, b) : hn::Min(a, b);
    else
      return hn::IfThenElse(hn::Or(K == max ? b > a : b < a, hn::IsNaN(b)), b, a);
  }

  /// Joins `size` whole or partial vectors that lie `step` apart.
  static HWY_INLINE Vec strip(const Stored* x, int64_t size, int64_t step, int64_t count,
                              Vec shift) {
    Vec total = all<T>(identity);
    for (; size >= 4; size -= 4, x += 4 * step) {
      const Vec low = join(term(x, count, shift), term(x + step, count, shift));
      const Vec high = join(term(x + 2 * step, count, shift), term(x + 3 * step, count, shift));
      total = join(total, join(low, high));
    }
#pragma GCC unroll 1
    for (; size > 0; --size, x += step) total = join(total, term(x, count, shift));
    return total;
  }

  static HWY_INLINE void join_lanes(Vec part, Total& total) {
    if constexpr (adds) {
      total += hn::ReduceSum(tag, part);
    } else if constexpr (K == prod) {
      T factors[width];
      store(part, factors);
      for (const T factor : factors) total *= factor;
    } else {
      part = join(all<T>(total), part);
      total = K == max ? hn::ReduceMax(tag, part) : hn::ReduceMin(tag, part);
      if (!hn::AllFalse(tag, is_nan_lane(part))) total = Limits::quiet_NaN();
    }
  }

  static void start(void* totals, int64_t count) {
    std::fill_n(static_cast<Total*>(totals), round_up(count, width), identity);
  }

  static HWY_FLATTEN void along(const Fold::Rows& given, const void* shifts, void* totals) {
    const Fold::Rows rows = given;
    const int64_t block = (adds ? 64 : int64_t{1} << 40) * width;
    for (int64_t row = 0; row < rows.count; ++row) {
      const Stored* const x = static_cast<const Stored*>(rows.x) + row * rows.step;
      const Vec shift = all<T>(K == exp_sum ? static_cast<const T*>(shifts)[row] : 0);
      for (int64_t done = 0; done < rows.width; done += block) {
        const int64_t size = std::min(block, rows.width - done);
        const int64_t rest = size & (width - 1);
        Vec part = strip(x + done, size / width, width, width, shift);
        if (rest > 0) {
          const Vec last = term(x + done + size - rest, rest, shift);
          part = join(part, first_lanes(last, rest, all<T>(identity)));
        }
        join_lanes(part, static_cast<Total*>(totals)[row]);
      }
    }
  }

  static HWY_FLATTEN void across(const Fold::Rows& given, const void* shifts, void* totals) {
    const Fold::Rows rows = given;
    // Few columns would each wait for their own last store, so they stay in a register for longer.
    // Many are read in no more streams than the cache has ways.
    const int64_t tall = rows.width <= 8 * width ? 32 : 8;
    for (int64_t row = 0; row < rows.count; row += tall) {
      const Stored* const x = static_cast<const Stored*>(rows.x) + row * rows.step;
      for_vectors<T>(rows.width, [&](int64_t i, int64_t count) HWY_ATTR {
        const Vec shift = K == exp_sum ? load(static_cast<const T*>(shifts) + i, count) : all<T>(0);
        const Vec part = strip(x + i, std::min(tall, rows.count - row), rows.step, count, shift);
        Total* const to = static_cast<Total*>(totals) + i;
        if constexpr (std::is_same_v<Total, T>) {
          store(join(load(to), part), to);
        } else {
          store(load(to) + hn::PromoteLowerTo(TagOf<Total>(), part), to);
          store(load(to + width / 2) + hn::PromoteUpperTo(TagOf<Total>(), part), to + width / 2);
        }
      });
    }
  }
};

// A slice holds a NaN only if its extreme is one, so any NaN matches.

template <class T>
HWY_FLATTEN void find_in_rows(const Fold::Rows& rows, const void* extremes, bool last,
                              int64_t* positions) {
  constexpr TagOf<T> tag;
  for (int64_t row = 0; row < rows.count; ++row) {
    const T* const x = static_cast<const T*>(rows.x) + row * rows.step;
    const VecOf<T> wanted = all<T>(static_cast<const T*>(extremes)[row]);
    for (int64_t i = 0; i < rows.width && (last || positions[row] < 0); i += lanes_of<T>) {
      const int64_t count = std::min(lanes_of<T>, rows.width - i);
      const VecOf<T> values = load(x + i, count);
      const auto hits =
          hn::And(hn::Or(values == wanted, is_nan_lane(values)), hn::FirstN(tag, count));
      if (hn::AllFalse(tag, hits)) continue;
      const size_t lane =
          last ? hn::FindKnownLastTrue(tag, hits) : hn::FindKnownFirstTrue(tag, hits);
      positions[row] = rows.position + i + static_cast<int64_t>(lane);
    }
  }
}

template <class T>
HWY_FLATTEN void find_in_columns(const Fold::Rows& given, const void* extremes, bool last,
                                 int64_t* positions) {
  // Every dtype is widened to the lanes of the positions.
  using Wide = std::conditional_t<sizeof(T) == 8, T,
                                  std::conditional_t<std::is_integral_v<T>, int64_t, double>>;
  const Fold::Rows rows = given;
  const auto overwrites = hn::FirstN(TagOf<int64_t>(), last ? lanes_of<int64_t> : 0);
  constexpr int64_t tall = 8;
  for (int64_t top = 0; top < rows.count; top += tall) {
    const int64_t bottom = std::min(top + tall, rows.count);
    for_vectors<Wide>(rows.width, [&](int64_t i, auto block) HWY_ATTR {
      const auto wanted = block.load(static_cast<const T*>(extremes) + i);
      auto found = load(positions + i);
      for (int64_t row = top; row < bottom; ++row) {
        const auto values = block.load(static_cast<const T*>(rows.x) + row * rows.step + i);
        const auto hits =
            hn::RebindMask(TagOf<int64_t>(), hn::Or(values == wanted, is_nan_lane(values)));
        const auto takes = hn::And(hits, hn::Or(overwrites, found < all<int64_t>(0)));
        found = hn::IfThenElse(takes, all<int64_t>(rows.position + row), found);
      }
      store(found, positions + i);
    });
  }
}

/// Integers are summed and multiplied as unsigned, so that they wrap.
template <Fold::Kind K, class T, class Stored = T>
Fold fold_as() {
  using Loops = FoldLoops<K, T, Stored>;
  if constexpr (std::is_same_v<T, uint64_t> && K != Fold::Kind::max && K != Fold::Kind::min) {
    return {DType::i64, DType::i64, Loops::start, Loops::along, Loops::across};
  } else {
    Fold fold{dtype_of<Stored>(), dtype_of<typename Loops::Total>(), Loops::start, Loops::along,
              Loops::across};
    if constexpr (K == Fold::Kind::max || K == Fold::Kind::min) {
      fold.find_along = find_in_rows<T>;
      fold.find_across = find_in_columns<T>;
    }
    return fold;
  }
}

Fold fold_of(Fold::Kind kind, DType dtype) {
  using enum Fold::Kind;
  return with_element_type(dtype, [&]<class Stated>() {
    constexpr DType looped = loop_dtype(dtype_of<Stated>());
    using Given = std::conditional_t<looped == DType::i32, int32_t,
                                     std::conditional_t<looped == DType::i64, int64_t, Stated>>;
    constexpr bool is_whole = std::is_integral_v<Given>;
    using Real = std::conditional_t<std::is_same_v<Given, double>, double, float>;
    using Own = std::conditional_t<std::is_same_v<Given, bool>, uint8_t,
                                   std::conditional_t<is_whole, Given, Real>>;
    using Summed = std::conditional_t<is_whole, uint64_t, Real>;
    switch (kind) {
      case sum: return fold_as<sum, Summed>();
      // A part of a product may leave the range of f32 where the whole does not.
      case prod: return fold_as<prod, std::conditional_t<is_whole, uint64_t, double>, Summed>();
      case max: return fold_as<max, Own>();
      case min: return fold_as<min, Own>();
      case abs_sum: return fold_as<abs_sum, Real>();
      // A square may leave the range of f32 where the norm does not.
      case square_sum: return fold_as<square_sum, double, Real>();
      default: return fold_as<exp_sum, Real>();
    }
  });
}

}  // namespace
}  // namespace tenon::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::native {

HWY_EXPORT(fold_of);

Fold find_fold(Fold::Kind kind, DType dtype) { return HWY_DYNAMIC_DISPATCH(fold_of)(kind, dtype); }

}  // namespace tenon::native
#endif
