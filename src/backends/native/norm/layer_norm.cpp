#include "ops/layer_norm.hpp"

#include <algorithm>
#include <cmath>

#include "backends/native/simd/bf16.hpp"
#include "backends/native/simd/channel_layout.hpp"
#include "runtime/dispatch/registry.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/native/norm/layer_norm.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/native/simd/blocks-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE {
namespace {

/// The means of two sums over a row.
struct Means {
  float first;
  float second;
};

/// Calls `add(at, block, first, second)` over a row. Each lane sums a short stretch in f32, and the
/// stretches of a long row are added in f64.
template <int Vectors, class Add>
HWY_INLINE Means means_of(int64_t size, const Add& add) {
  constexpr int64_t stretch = 1024 * lanes;
  const auto sums_of = [&](int64_t start, int64_t count) HWY_ATTR {
    LaneSums first;
    LaneSums second;
    for_blocks<Vectors>(
        count, [&](int64_t at, auto block) HWY_ATTR { add(start + at, block, first, second); });
    return Means{first.total(), second.total()};
  };
  if (size <= stretch) [[likely]] {
    const Means sums = sums_of(0, size);
    const float share = 1 / static_cast<float>(size);
    return {sums.first * share, sums.second * share};
  }
  double first = 0;
  double second = 0;
  for (int64_t start = 0; start < size; start += stretch) {
    const Means sums = sums_of(start, std::min(stretch, size - start));
    first += sums.first;
    second += sums.second;
  }
  const auto count = static_cast<double>(size);
  return {static_cast<float>(first / count), static_cast<float>(second / count)};
}

/// What standardises one row.
struct RowMoments {
  HWY_INLINE RowMoments(const NormGeometry& geometry, const float* x) {
    const int64_t size = geometry.channels;
    const auto add_elements = [&](int64_t at, auto block, LaneSums& sums, LaneSums&) HWY_ATTR {
      for (int v = 0; v < block.vectors; ++v) sums.add(v, block.load(x + at, v));
    };
    mean = hn::Set(d, geometry.centred ? means_of<4>(size, add_elements).first : 0);
    const Means deviations = means_of<4>(
        size, [&](int64_t at, auto block, LaneSums& misses, LaneSums& squares) HWY_ATTR {
          for (int v = 0; v < block.vectors; ++v) {
            const auto deviation = block.inside(hn::Sub(block.load(x + at, v), mean));
            misses.add(v, deviation);
            squares.add_product(v, deviation, deviation);
          }
        });
    // What the first sum lost to rounding. It is kept apart, since adding it to the mean would
    // round again, by much beside a small deviation.
    const float miss = geometry.centred ? deviations.first : 0;
    const float variance = std::max(deviations.second - miss * miss, 0.0F);
    steepness = hn::Set(d, 1 / std::sqrt(variance + static_cast<float>(geometry.epsilon)));
    offset = hn::Mul(hn::Set(d, -miss), steepness);
  }

  HWY_INLINE V standardize(V x) const { return hn::MulAdd(hn::Sub(x, mean), steepness, offset); }

  V mean;
  V steepness;
  V offset;
};

}  // namespace

/// `in` is x, scale, bias and residual, of which the last three may be null.
HWY_FLATTEN void normalize_rows(const NormGeometry& geometry, const float* const* in, float* out,
                                Share rows) {
  const int64_t size = geometry.channels;
  const float* const scale = in[1];
  const float* const bias = in[2];
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const float* x = in[0] + row * size;
    float* const y = out + row * size;
    if (in[3]) {
      const float* const residual = in[3] + row * size;
      for_blocks(size, [&](int64_t at, auto block) HWY_ATTR {
        block.store(hn::Add(block.load(x + at), block.load(residual + at)), y + at);
      });
      x = y;
    }
    const RowMoments moments(geometry, x);
    for_blocks(size, [&](int64_t at, auto block) HWY_ATTR {
      auto result = moments.standardize(block.load(x + at));
      if (scale) result = hn::Mul(result, block.load(scale + at));
      if (bias) result = hn::Add(result, block.load(bias + at));
      block.store(result, y + at);
    });
  }
}

/// `in` is dy, x and scale. Adds to dscale and dbias. Scale and dx may be null.
HWY_FLATTEN void normalize_rows_backward(const NormGeometry& geometry, const float* const* in,
                                         float* dx, float* dscale, float* dbias, Share rows) {
  const int64_t size = geometry.channels;
  const float* const scale = in[2];
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const float* const dy = in[0] + row * size;
    const float* const x = in[1] + row * size;
    const RowMoments moments(geometry, x);
    const auto scaled = [&](int64_t at, auto block) HWY_ATTR {
      return scale ? hn::Mul(block.load(dy + at), block.load(scale + at)) : block.load(dy + at);
    };
    const auto add = [&](int64_t at, auto block, LaneSums& sums, LaneSums& products) HWY_ATTR {
      const auto standard = block.inside(moments.standardize(block.load(x + at)));
      const auto gradient = block.load(dy + at);
      const auto term = scaled(at, block);
      sums.add(0, term);
      products.add_product(0, term, standard);
      block.store(hn::MulAdd(gradient, standard, block.load(dscale + at)), dscale + at);
      block.store(hn::Add(gradient, block.load(dbias + at)), dbias + at);
    };
    const Means means = means_of<1>(size, add);
    if (!dx) continue;
    const auto through_mean = hn::Set(d, geometry.centred ? means.first : 0);
    const auto through_variance = hn::Set(d, means.second);
    for_blocks(size, [&](int64_t at, auto block) HWY_ATTR {
      const auto indirect =
          hn::MulAdd(moments.standardize(block.load(x + at)), through_variance, through_mean);
      block.store(hn::Mul(hn::Sub(scaled(at, block), indirect), moments.steepness),
                  dx + row * size + at);
    });
  }
}

}  // namespace tenon::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::native {
namespace {

HWY_EXPORT(normalize_rows);
HWY_EXPORT(normalize_rows_backward);

/// As `normalize_rows`, where x, the residual and y are bf16. `wide` has room for two rows.
void normalize_bf16_rows(const NormGeometry& geometry, const float* const* in, BFloat16* out,
                         Share rows, float* wide) {
  const int64_t size = geometry.channels;
  const float* const row_in[] = {wide, in[1], in[2], in[3] ? wide + round_up(size, 16) : nullptr};
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    for (const size_t i : {0, 3}) {
      if (!in[i]) continue;
      widen_bf16(reinterpret_cast<const BFloat16*>(in[i]) + row * size, size,
                 wide + (row_in[i] - wide));
    }
    HWY_DYNAMIC_DISPATCH(normalize_rows)(geometry, row_in, wide, {0, 1});
    narrow_to_bf16(wide, size, out + row * size);
  }
}

Kernel forward_kernel(const NormGeometry& geometry, const Call& call) {
  Kernel kernel = call.row_major_kernel("row_norm");
  const bool is_bf16 = takes_bf16_data(call, kernel, {0, 3});
  const int threads = team_for(call.settings.threads, call.largest_size());
  const int64_t own_floats = is_bf16 ? 2 * round_up(geometry.channels, 16) : 0;
  kernel.scratch_bytes = threads * own_floats * sizeof(float);
  const size_t inputs = call.inputs.size();
  kernel.outputs[0].in_place = {0};
  if (inputs > 3 && call.inputs[3]) kernel.outputs[0].in_place.push_back(3);
  kernel.run = [=, loop = HWY_DYNAMIC_POINTER(normalize_rows)](const Buffers& buffers) {
    const float* in[4] = {};
    for (size_t i = 0; i < inputs; ++i) in[i] = buffers.in(i);
    share_out(threads, geometry.outer, [&](int thread, Share rows) {
      if (!is_bf16) return loop(geometry, in, buffers.out(), rows);
      float* const wide = static_cast<float*>(buffers.scratch) + thread * own_floats;
      normalize_bf16_rows(geometry, in, buffers.out<BFloat16>(), rows, wide);
    });
  };
  return kernel;
}

Kernel backward_kernel(const NormGeometry& geometry, const Call& call) {
  call.require_floats();
  Kernel kernel = call.row_major_kernel("row_norm");
  skip_unwanted(kernel, call);
  kernel.outputs[0].in_place = {0, 1};
  const int threads = team_for(call.settings.threads, call.largest_size());
  // Each part has its own dscale and dbias: in f32 for a stretch of rows, and in f64 for all.
  constexpr int64_t stretch = 512;
  const int64_t padded = round_up(geometry.channels, 16);
  const int64_t count = 2 * padded;
  const int parts = static_cast<int>(std::min<int64_t>(threads, geometry.outer));
  kernel.scratch_bytes = count * parts * (sizeof(double) + sizeof(float));
  kernel.run = [=, outputs = call.outputs.size(),
                loop = HWY_DYNAMIC_POINTER(normalize_rows_backward)](const Buffers& buffers) {
    auto* const totals = static_cast<double*>(buffers.scratch);
    const float* const in[] = {buffers.in(0), buffers.in(1), buffers.in(2)};
    share_out(parts, geometry.outer, [&](int part, Share rows) {
      float* const sums = reinterpret_cast<float*>(totals + count * parts) + count * part;
      double* const own = totals + count * part;
      std::fill_n(own, count, 0.0);
      for (int64_t row = rows.begin; row < rows.end; row += stretch) {
        std::fill_n(sums, count, 0.0F);
        loop(geometry, in, buffers.out(), sums, sums + padded,
             {row, std::min(row + stretch, rows.end)});
        for (int64_t i = 0; i < count; ++i) own[i] += sums[i];
      }
    });
    for (int part = 1; part < parts; ++part) {
      for (int64_t i = 0; i < count; ++i) totals[i] += totals[count * part + i];
    }
    for (size_t i = 1; i < outputs; ++i) {
      if (buffers.out(i)) std::copy_n(totals + (i - 1) * padded, geometry.channels, buffers.out(i));
    }
  };
  return kernel;
}

template <class T>
Kernel prepare_forward(const T& op, const Call& call) {
  return forward_kernel(op.geometry(call.inputs[0].shape), call);
}

template <class T>
Kernel prepare_backward(const T& op, const Call& call) {
  return backward_kernel(op.geometry(call.inputs[1].shape), call);
}

}  // namespace

void implement_layer_norm(Registry& registry) {
  registry.implement(Backend::native, prepare_forward<LayerNorm>);
  registry.implement(Backend::native, prepare_forward<RmsNorm>);
  registry.implement(Backend::native, prepare_backward<LayerNormBackward>);
  registry.implement(Backend::native, prepare_backward<RmsNormBackward>);
}

}  // namespace tenon::native
#endif
