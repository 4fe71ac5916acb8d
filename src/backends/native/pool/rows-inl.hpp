// One row of pooling windows, forward or backward. Include it after <hwy/highway.h>.

#if defined(TENON_NATIVE_POOL_ROWS_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_NATIVE_POOL_ROWS_INL_HPP
#undef TENON_NATIVE_POOL_ROWS_INL_HPP
#else
#define TENON_NATIVE_POOL_ROWS_INL_HPP
#endif

#include <algorithm>
#include <limits>

#include "backends/native/pool/pool_loops.hpp"
#include "backends/native/simd/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE::pooling {

/// The input pixels under one output pixel.
struct PoolTaps {
  const PoolPlan& plan;
  PoolSpan depth;
  PoolSpan height;
  PoolSpan width;
  int64_t origin;  ///< The pixel that counts as number 0.

  PoolTaps(const PoolPlan& of, int64_t row, int64_t start = 0)
      : plan(of),
        depth(of.spans[0][row / of.spans[1].size()]),
        height(of.spans[1][row % of.spans[1].size()]),
        width{},
        origin(start) {}

  int64_t row_start(int64_t z, int64_t h) const {
    const int64_t slice = depth.first + z * plan.dilation[0];
    return (slice * plan.input[1] + height.first + h * plan.dilation[1]) * plan.input[2] - origin;
  }
  bool has_rows() const { return depth.count > 0 && height.count > 0; }
  /// The first pixel after the last row.
  int64_t end() const { return row_start(depth.count - 1, height.count - 1) + plan.input[2]; }
  /// -1 if there is none.
  int64_t first() const {
    return has_rows() && width.count > 0 ? row_start(0, 0) + width.first : -1;
  }
  template <class T>
  T share() const {
    return 1 / (static_cast<T>(depth.divisor) * static_cast<T>(height.divisor) *
                static_cast<T>(width.divisor));
  }

  template <class Visit>
  HWY_INLINE void for_each_row(const Visit& visit) const {
    for (int64_t z = 0; z < depth.count; ++z) {
      for (int64_t h = 0; h < height.count; ++h) visit(row_start(z, h));
    }
  }
  template <class Visit>
  HWY_INLINE void for_each(const Visit& visit) const {
    const int64_t step = plan.dilation[2];
    for_each_row([&](int64_t start) HWY_ATTR {
      for (int64_t w = 0; w < width.count; ++w) visit(start + width.first + w * step);
    });
  }
};

template <class Vec>
HWY_INLINE Vec max_or_nan(Vec best, Vec value) {
  return hn::IfThenElse(hn::Or(hn::Gt(value, best), is_nan_lane(value)), value, best);
}

template <bool IsMax, class Vec>
HWY_INLINE Vec fold(Vec total, Vec value) {
  return IsMax ? max_or_nan(total, value) : hn::Add(total, value);
}

template <class T>
constexpr T lowest_of =
    std::is_integral_v<T> ? std::numeric_limits<T>::lowest() : -std::numeric_limits<T>::infinity();

template <bool IsMax, class T>
constexpr T neutral = IsMax ? lowest_of<T> : 0;

/// Tells whether a window may hold a NaN, at the cost of one addition per vector. Only then does a
/// maximum need comparisons that keep it.
template <class B>
struct NanProbe {
  HWY_INLINE NanProbe() : sum(hn::Zero(B::tag)) {}
  HWY_INLINE void add(const typename B::Vec (&values)[B::vectors]) {
    auto all = values[0];
    for (int v = 1; v < B::vectors; ++v) all = hn::Add(all, values[v]);
    sum = hn::Add(sum, all);
  }
  HWY_INLINE bool fired() const { return !hn::AllFalse(B::tag, is_nan_lane(sum)); }

  typename B::Vec sum;
};

template <bool IsMax, bool KeepsNan = false, class B, class T>
HWY_INLINE void pool_pixel(const PoolTaps& taps, B block, const T* x, T* y) {
  constexpr bool probes = IsMax && !KeepsNan && !std::is_integral_v<T>;
  typename B::Vec totals[B::vectors];
  for (auto& total : totals) total = hn::Set(B::tag, neutral<IsMax, T>);
  NanProbe<B> probe;
  const int64_t channels = taps.plan.channels;
  taps.for_each([&](int64_t pixel) HWY_ATTR {
    typename B::Vec values[B::vectors];
    for (int v = 0; v < B::vectors; ++v) {
      values[v] = block.load(x + pixel * channels, v);
      totals[v] = probes ? hn::Max(totals[v], values[v]) : fold<IsMax>(totals[v], values[v]);
    }
    probe.add(values);
  });
  if constexpr (probes) {
    if (probe.fired()) [[unlikely]]
      return pool_pixel<true, true>(taps, block, x, y);
  }
  const auto share = hn::Set(B::tag, IsMax ? 1 : taps.share<T>());
  for (int v = 0; v < B::vectors; ++v)
    block.store(IsMax ? totals[v] : hn::Mul(totals[v], share), y, v);
}

/// Folds `count` elements, `step` apart.
template <bool IsMax, class T>
HWY_INLINE T fold_span(const T* values, int64_t count, int64_t step) {
  using Wide = Block<1, TagOf<T>>;
  const SingleLane<T> one;
  auto total = hn::Set(one.tag, neutral<IsMax, T>);
  int64_t done = 0;
  if (step == 1 && count >= Wide::lanes) {
    auto totals = Wide{}.load(values);
    for (done = Wide::lanes; done + Wide::lanes <= count; done += Wide::lanes) {
      totals = fold<IsMax>(totals, Wide{}.load(values + done));
    }
    if (!hn::AllFalse(Wide::tag, is_nan_lane(totals))) return std::numeric_limits<T>::quiet_NaN();
    total = hn::Set(one.tag,
                    IsMax ? hn::ReduceMax(Wide::tag, totals) : hn::ReduceSum(Wide::tag, totals));
  }
  for (; done < count; ++done) total = fold<IsMax>(total, one.load(values + done * step));
  return hn::GetLane(total);
}

/// Folds a window at every place among the evenly spaced ones, and keeps those that are wanted.
template <bool IsMax, class T>
HWY_INLINE void pool_evenly(PoolTaps& taps, const T* row, T* y, T* scratch) {
  const PoolPlan& plan = taps.plan;
  const int64_t count = plan.even.end - plan.even.begin;
  const int64_t step = plan.even_step;
  const int64_t dilation = plan.dilation[2];
  taps.width = plan.spans[2][plan.even.begin];
  const int64_t size = taps.width.count;
  const VecOf<T> share = all<T>(IsMax ? 1 : taps.share<T>());
  row += taps.width.first;
  y += plan.even.begin;
  T* const dense = step == 1 ? y : scratch;
  for_vectors<T>((count - 1) * step + 1, [&](int64_t at, auto block) HWY_ATTR {
    auto total = block.load(row + at);
    for (int64_t w = 1; w < size; ++w)
      total = fold<IsMax>(total, block.load(row + at + w * dilation));
    block.store(IsMax ? total : total * share, dense + at);
  });
  if (step == 2) {  // The compiler vectorises a constant step.
    for (int64_t i = 0; i < count; ++i) y[i] = dense[2 * i];
  } else if (step > 2) {
    for (int64_t i = 0; i < count; ++i) y[i] = dense[step * i];
  }
}

/// With one channel, folds the window's rows into one by vectors, and then pools along that.
template <bool IsMax, class T>
HWY_FLATTEN void pool_plane_row(PoolTaps& taps, const T* x, T* y, T* scratch) {
  const PoolPlan& plan = taps.plan;
  const T* row = scratch;
  if (taps.depth.count * taps.height.count == 1) {
    row = x + taps.row_start(0, 0);
  } else {
    for_vectors<T>(plan.input[2], [&](int64_t at, auto block) HWY_ATTR {
      auto total = hn::Set(block.tag, neutral<IsMax, T>);
      taps.for_each_row([&](int64_t start)
                            HWY_ATTR { total = fold<IsMax>(total, block.load(x + start + at)); });
      block.store(total, scratch + at);
    });
  }
  for (int64_t i = 0; i < std::ssize(plan.spans[2]); ++i) {
    if (plan.even_step > 0 && i == plan.even.begin) {
      pool_evenly<IsMax>(taps, row, y, scratch + plan.input[2]);
      i = plan.even.end - 1;
      continue;
    }
    const PoolSpan& span = taps.width = plan.spans[2][i];
    const T total = fold_span<IsMax>(row + span.first, span.count, plan.dilation[2]);
    y[i] = IsMax ? total : total * taps.share<T>();
  }
}

/// The maxima of one window, and the pixels that hold them.
template <class B>
struct Winners {
  static constexpr hn::RebindToSigned<typename B::Tag> integers{};
  using T = hn::TFromD<typename B::Tag>;
  using Pixel = hwy::MakeSigned<T>;

  HWY_INLINE Winners(const PoolTaps& taps, B block, const T* x) {
    for (auto& value : values) value = hn::Set(B::tag, lowest_of<T>);
    for (auto& pixel : pixels) pixel = hn::Set(integers, static_cast<Pixel>(taps.first()));
    const int64_t channels = taps.plan.channels;
    taps.for_each([&](int64_t pixel) HWY_ATTR {
      const auto here = hn::Set(integers, static_cast<Pixel>(pixel));
      for (int v = 0; v < B::vectors; ++v) {
        const auto value = block.load(x + pixel * channels, v);
        const auto wins = hn::Or(hn::Gt(value, values[v]), is_nan_lane(value));
        values[v] = hn::IfThenElse(wins, value, values[v]);
        pixels[v] = hn::IfThenElse(hn::RebindMask(integers, wins), here, pixels[v]);
      }
    });
  }

  typename B::Vec values[B::vectors];
  hn::Vec<hn::RebindToSigned<typename B::Tag>> pixels[B::vectors];
};

template <class B, class T>
HWY_INLINE void index_pixel(const PoolTaps& taps, B block, const T* x, T* y, int64_t* indices) {
  const Winners<B> winners(taps, block, x);
  hwy::MakeSigned<T> pixels[B::vectors * B::lanes];
  for (int v = 0; v < B::vectors; ++v) {
    block.store(winners.values[v], y, v);
    hn::StoreU(winners.pixels[v], winners.integers, pixels + v * B::lanes);
  }
  std::copy_n(pixels, int64_t{block}, indices);
}

template <class B, class T>
HWY_INLINE void route_pixel(const PoolTaps& taps, B block, const T* x, const T* dy, T* dx) {
  const Winners<B> winners(taps, block, x);
  const int64_t channels = taps.plan.channels;
  if constexpr (B::lanes * B::vectors == 1) {
    if (taps.first() >= 0) dx[hn::GetLane(winners.pixels[0]) * channels] += *dy;
  } else {
    typename B::Vec gradients[B::vectors];
    for (int v = 0; v < B::vectors; ++v) gradients[v] = block.load(dy, v);
    taps.for_each([&](int64_t pixel) HWY_ATTR {
      const auto here = hn::Set(winners.integers, static_cast<hwy::MakeSigned<T>>(pixel));
      T* const to = dx + pixel * channels;
      for (int v = 0; v < B::vectors; ++v) {
        const auto won = hn::RebindMask(B::tag, hn::Eq(winners.pixels[v], here));
        const auto before = block.load(to, v);
        block.store(hn::MaskedAddOr(before, won, before, gradients[v]), to, v);
      }
    });
  }
}

template <class B, class T>
HWY_INLINE void spread_pixel(const PoolTaps& taps, B block, const T* dy, T* dx) {
  const auto share = hn::Set(B::tag, taps.share<T>());
  typename B::Vec parts[B::vectors];
  for (int v = 0; v < B::vectors; ++v) parts[v] = hn::Mul(block.load(dy, v), share);
  const int64_t channels = taps.plan.channels;
  taps.for_each([&](int64_t pixel) HWY_ATTR {
    T* const to = dx + pixel * channels;
    for (int v = 0; v < B::vectors; ++v) block.store(hn::Add(block.load(to, v), parts[v]), to, v);
  });
}

/// One chunk of the channels of one image, as offsets into the arrays.
struct Part {
  Part(const PoolPlan& plan, int64_t number) {
    const int64_t image = number / plan.chunks();
    const int64_t first = number % plan.chunks() * plan.chunk;
    channels = std::min(plan.chunk, plan.channels - first);
    input = image * plan.input_pixels() * plan.channels + first;
    output = image * plan.output_pixels() * plan.channels + first;
  }

  int64_t output_row(const PoolPlan& plan, int64_t row) const {
    return output + row * std::ssize(plan.spans[2]) * plan.channels;
  }

  int64_t channels;
  int64_t input;
  int64_t output;
};

/// Prefetches the rows of x below a row of windows, which the hardware is slow to foresee.
template <class T>
class RowsAhead {
 public:
  RowsAhead(const PoolTaps& taps, const T* x, const Part& part) {
    const PoolPlan& plan = taps.plan;
    if (plan.prefetch_step == 0 || !taps.has_rows()) return;
    next_ = x + part.input + taps.end() * plan.channels;
    left_ = (plan.input_pixels() - taps.end()) * plan.channels;
  }

  HWY_INLINE void fetch(int64_t elements) {
    const int64_t count = std::min(elements, left_);
    for (int64_t i = 0; i < count; i += 64 / sizeof(T)) __builtin_prefetch(next_ + i, 0, 2);
    next_ += count;
    left_ -= count;
  }

 private:
  const T* next_ = nullptr;
  int64_t left_ = 0;
};

template <PoolPass Pass, class T>
HWY_FLATTEN void pool_row(const PoolPlan& plan, const PoolArrays<T>& arrays, const Part& part,
                          PoolTaps taps, int64_t output) {
  constexpr bool is_max = Pass == PoolPass::max;
  constexpr bool is_plain = is_max || Pass == PoolPass::average;
  if constexpr (is_plain) {
    if (plan.channels == 1)
      return pool_plane_row<is_max>(taps, arrays.x + part.input, arrays.y + output, arrays.rows);
  }
  RowsAhead<T> ahead(taps, arrays.x, part);
  const auto pool_block = [&](int64_t channel, auto block) HWY_ATTR {
    const int64_t in = part.input + channel;
    const int64_t out = output + channel;
    if constexpr (is_plain) {
      pool_pixel<is_max>(taps, block, arrays.x + in, arrays.y + out);
    } else if constexpr (Pass == PoolPass::max_with_indices) {
      index_pixel(taps, block, arrays.x + in, arrays.y + out, arrays.indices + out);
    } else if constexpr (Pass == PoolPass::max_backward) {
      route_pixel(taps, block, arrays.x + in, arrays.dy + out, arrays.dx + in);
    } else {
      spread_pixel(taps, block, arrays.dy + out, arrays.dx + in);
    }
  };
  for (const PoolSpan& span : plan.spans[2]) {
    taps.width = span;
    if (Pass != PoolPass::average_backward) ahead.fetch(plan.prefetch_step);
    if (!is_plain && plan.channels == 1)
      pool_block(0, SingleLane<T>{});
    else
      for_vectors<T, 4>(part.channels, pool_block);
    output += plan.channels;
  }
}

}  // namespace tenon::native::HWY_NAMESPACE::pooling
HWY_AFTER_NAMESPACE();

#endif
