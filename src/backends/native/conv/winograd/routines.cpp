#include "backends/native/conv/winograd/routines.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/native/conv/winograd/routines.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/native/conv/winograd/multiply-inl.hpp"
#include "backends/native/conv/winograd/points-inl.hpp"
#include "backends/native/simd/square-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::native::winograd::HWY_NAMESPACE {
namespace {

template <class T, class Transform>
HWY_FLATTEN void transform_pixels(const void* const* pixels, int64_t channels, const Spread& to) {
  const Spread spread = to;
  for_vectors(channels, [&](int64_t first, int64_t width) HWY_ATTR {
    float* const base = spread.data + first / lanes * spread.vector_stride;
    transform_square<Transform>(
        [&](int row, int column) HWY_ATTR {
          return load(static_cast<const T*>(pixels[row * Transform::inputs + column]) + first,
                      width);
        },
        [&](int row, int column, Vector value) HWY_ATTR {
          store(value, base + (row * Transform::outputs + column) * spread.point_stride);
        });
  });
}

template <class T, int Count>
HWY_FLATTEN void sum_pixels(const void* const* pixels, int64_t channels, float* sums) {
  for_vectors(channels, [&](int64_t first, int64_t width) HWY_ATTR {
    Vector sum = load(sums + first, width);
    for (int n = 0; n < Count; ++n) {
      sum = hn::Add(sum, load(static_cast<const T*>(pixels[n]) + first, width));
    }
    store(sum, sums + first, width);
  });
}

/// Writes to[n][lane] = from[lane * stride + n] for n below `size`, and zeros from lane `count` on.
/// Gather instructions take several times as long.
template <class T>
HWY_NOINLINE HWY_FLATTEN void transpose(const T* from, int64_t stride, int count, int64_t size,
                                        float* to) {
  for_vectors(size, [&](int64_t first, int64_t width) HWY_ATTR {
    native::HWY_NAMESPACE::transpose_square(
        [&](int lane) HWY_ATTR {
          return lane < count ? load(from + lane * stride + first, width) : hn::Zero(d);
        },
        [&](int n, Vector row) HWY_ATTR { store(row, to + (first + n) * lanes); });
  });
}

template <class T>
HWY_FLATTEN void write_filters(const FilterRows& given) {
  const FilterRows rows = given;
  for (int64_t out = 0; out < rows.count; out += lanes) {
    T* const to = static_cast<T*>(rows.data) + out * rows.size;
    for_vectors(rows.size, [&](int64_t first, int64_t width) HWY_ATTR {
      native::HWY_NAMESPACE::transpose_square(
          [&](int n) HWY_ATTR {
            return n < width ? load(rows.sums + rows.sources[first + n] + out) : hn::Zero(d);
          },
          [&](int lane, Vector row) HWY_ATTR {
            if (out + lane < rows.count) store(row, to + lane * rows.size + first, width);
          });
    });
  }
}

template <class T, int Span, int Taps>
HWY_FLATTEN void transform_filters(const FilterColumn& from, float* to, int64_t point_stride) {
  const FilterColumn filters = from;
  const T* const data = static_cast<const T*>(filters.data);
  const int64_t last =
      (filters.rows - 1) * filters.row_stride + (filters.columns - 1) * filters.column_stride;
  const int64_t lowest = std::min<int64_t>(last, 0);
  for (int out = 0; out < filters.count; ++out) {
    fetch_to_l2(data + out * filters.out_stride + filters.upcoming);
  }
  HWY_ALIGN float taps[(max_kernel * max_kernel + lanes) * lanes];
  HWY_UNROLL(1)
  for (int first = 0; first < panel; first += lanes) {
    transpose(data + first * filters.out_stride + lowest, filters.out_stride, filters.count - first,
              std::abs(last) + 1, taps);
    transform_square<Evaluation<Span, Taps, true>>(
        [&](int row, int column) HWY_ATTR {
          if (row >= filters.rows || column >= filters.columns) return hn::Zero(d);
          const int64_t tap = row * filters.row_stride + column * filters.column_stride;
          return load(taps + (tap - lowest) * lanes);
        },
        [&](int row, int column, Vector value) HWY_ATTR {
          float* const place = to + (row * Span + column) * point_stride + first;
          __builtin_prefetch(place + 2 * panel, 1);
          store(value, place);
        });
  }
}

template <int Span, int Taps>
HWY_FLATTEN void recover_filters(const float* from, int64_t point_stride, float* to, bool add) {
  HWY_UNROLL(1)
  for (int first = 0; first < panel; first += lanes) {
    transform_square<Recovery<Span, Taps, true>>(
        [&](int row, int column) HWY_ATTR {
          const float* const place = from + (row * Span + column) * point_stride + first;
          __builtin_prefetch(place + 2 * panel);
          return load(place);
        },
        [&](int row, int column, Vector value) HWY_ATTR {
          float* const tap = to + (row * Taps + column) * panel + first;
          __builtin_prefetch(tap + 2 * Taps * Taps * panel, 1);
          store(add ? hn::Add(value, load(tap)) : value, tap);
        });
  }
}

template <class T, int Span, int Tile>
HWY_FLATTEN void recover_output(const float* from, int64_t point_stride, const OutputTile& to) {
  const OutputTile tile = to;
  T* const data = static_cast<T*>(tile.data);
  const T* const addend = static_cast<const T*>(tile.addend);
  const Vector slope = splat(tile.ramp.slope);
  const Vector low = splat(tile.ramp.low);
  const Vector high = splat(tile.ramp.high);
  for_vectors(tile.channels, [&](int64_t first, int64_t width) HWY_ATTR {
    const Vector bias = tile.bias ? load(tile.bias + first, width) : hn::Zero(d);
    transform_square<Recovery<Span, Tile, false>>(
        [&](int row, int column)
            HWY_ATTR { return load(from + (row * Span + column) * point_stride + first); },
        [&](int row, int column, Vector value) HWY_ATTR {
          if (column >= tile.columns) return;
          value = hn::Add(value, bias);
          if (addend) {
            value = hn::Add(value, load(addend + row * tile.addend_row_stride +
                                            column * tile.addend_pixel_stride + first,
                                        width));
          }
          value = hn::IfNegativeThenElse(value, hn::Mul(value, slope), value);
          // Min and Max would drop a NaN on some processors.
          value = hn::IfThenElse(hn::Lt(value, low), low, value);
          value = hn::IfThenElse(hn::Gt(value, high), high, value);
          store(value, data + row * tile.row_stride + column * tile.pixel_stride + first, width);
        },
        tile.rows);
  });
}

template <class T, Variant F>
constexpr Transforms transforms_of{
    .window = transform_pixels<T, WindowTransform<F.span()>>,
    .filters = transform_filters<T, F.span(), F.taps>,
    .output = recover_output<T, F.span(), F.tile>,
    .gradient = transform_pixels<T, Evaluation<F.span(), F.tile, false>>,
    .filter_gradient = recover_filters<F.span(), F.taps>,
    .bias_gradient = sum_pixels<T, F.tile * F.tile>,
    .write_filters = write_filters<T>};

template <size_t... Index>
constexpr Routines routines_of(std::index_sequence<Index...>) {
  return {lanes,
          max_rows,
          multiply,
          multiply_transposed,
          {transforms_of<float, variants[Index]>...},
          {transforms_of<BFloat16, variants[Index]>...}};
}

}  // namespace

const Routines* target_routines() {
  static constexpr Routines routines = routines_of(std::make_index_sequence<variants.size()>());
  return &routines;
}

}  // namespace tenon::native::winograd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::native::winograd {

HWY_EXPORT(target_routines);

const Transforms& Routines::transforms(Variant variant, DType dtype) const {
  const auto& by_variant = dtype == DType::bf16 ? for_bf16 : for_f32;
  return by_variant.at(std::ranges::find(variants, variant) - variants.begin());
}

const Routines& best_routines() { return *HWY_DYNAMIC_DISPATCH(target_routines)(); }

}  // namespace tenon::native::winograd
#endif
