#include "ops/layer_norm.hpp"

#include <algorithm>
#include <cmath>

#include "backends/native/simd/casts.hpp"
#include "backends/native/simd/channel_layout.hpp"
#include "backends/native/team/team.hpp"
#include "runtime/dispatch/registry.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/native/norm/layer_norm.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/native/simd/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE {
namespace {

/// The means of two sums over a row.
template <class T>
struct Means {
  T first;
  T second;
};

/// Calls `add(at, block, first, second)` over a row. Each lane sums a short stretch, and the
/// stretches of a long row are added in f64.
template <class T, int Vectors, class Add>
HWY_INLINE Means<T> means_of(int64_t size, const Add& add) {
  constexpr int64_t stretch = 1024 * lanes_of<T>;
  const auto sums_of = [&](int64_t start, int64_t count) HWY_ATTR {
    LaneSums<T> first;
    LaneSums<T> second;
    for_vectors<T, Vectors>(
        count, [&](int64_t at, auto block) HWY_ATTR { add(start + at, block, first, second); });
    return Means<T>{first.total(), second.total()};
  };
  if (size <= stretch) [[likely]] {
    const Means<T> sums = sums_of(0, size);
    const T share = 1 / static_cast<T>(size);
    return {sums.first * share, sums.second * share};
  }
  double first = 0;
  double second = 0;
  for (int64_t start = 0; start < size; start += stretch) {
    const Means<T> sums = sums_of(start, std::min(stretch, size - start));
    first += sums.first;
    second += sums.second;
  }
  const auto count = static_cast<double>(size);
  return {static_cast<T>(first / count), static_cast<T>(second / count)};
}

/// What standardises one row.
template <class T>
struct RowMoments {
  HWY_INLINE RowMoments(const NormGeometry& geometry, const T* x) {
    const int64_t size = geometry.channels;
    const auto add_elements = [&](int64_t at, auto block, LaneSums<T>& sums, LaneSums<T>&)
                                  HWY_ATTR {
                                    for (int v = 0; v < block.vectors; ++v)
                                      sums.add(v, block.load(x + at, v));
                                  };
    mean = all<T>(geometry.centred ? means_of<T, 4>(size, add_elements).first : 0);
    const Means<T> deviations = means_of<T, 4>(
        size, [&](int64_t at, auto block, LaneSums<T>& misses, LaneSums<T>& squares) HWY_ATTR {
          for (int v = 0; v < block.vectors; ++v) {
            const auto deviation = block.inside(hn::Sub(block.load(x + at, v), mean));
            misses.add(v, deviation);
            squares.add_product(v, deviation, deviation);
          }
        });
    // What the first sum lost to rounding. It is kept apart, since adding it to the mean would
    // round again, by much beside a small deviation.
    const T miss = geometry.centred ? deviations.first : 0;
    const T variance = std::max(deviations.second - miss * miss, T{0});
    steepness = all<T>(1 / std::sqrt(variance + static_cast<T>(geometry.epsilon)));
    offset = hn::Mul(all<T>(-miss), steepness);
  }

  HWY_INLINE VecOf<T> standardize(VecOf<T> x) const {
    return hn::MulAdd(hn::Sub(x, mean), steepness, offset);
  }

  VecOf<T> mean;
  VecOf<T> steepness;
  VecOf<T> offset;
};

}  // namespace

/// `in` is x, scale, bias and residual, of which the last three may be null.
template <class T>
HWY_FLATTEN void normalize_rows(const NormGeometry& geometry, const T* const* in, T* out,
                                Share rows) {
  const int64_t size = geometry.channels;
  const T* const scale = in[1];
  const T* const bias = in[2];
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const T* x = in[0] + row * size;
    T* const y = out + row * size;
    if (in[3]) {
      const T* const residual = in[3] + row * size;
      for_vectors<T>(size, [&](int64_t at, auto block) HWY_ATTR {
        block.store(hn::Add(block.load(x + at), block.load(residual + at)), y + at);
      });
      x = y;
    }
    const RowMoments<T> moments(geometry, x);
    for_vectors<T>(size, [&](int64_t at, auto block) HWY_ATTR {
      auto result = moments.standardize(block.load(x + at));
      if (scale) result = hn::Mul(result, block.load(scale + at));
      if (bias) result = hn::Add(result, block.load(bias + at));
      block.store(result, y + at);
    });
  }
}

/// `in` is dy, x and scale. Adds to dscale and dbias. Scale and dx may be null.
template <class T>
HWY_FLATTEN void normalize_rows_backward(const NormGeometry& geometry, const T* const* in, T* dx,
                                         T* dscale, T* dbias, Share rows) {
  const int64_t size = geometry.channels;
  const T* const scale = in[2];
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const T* const dy = in[0] + row * size;
    const T* const x = in[1] + row * size;
    const RowMoments<T> moments(geometry, x);
    const auto scaled = [&](int64_t at, auto block) HWY_ATTR {
      return scale ? hn::Mul(block.load(dy + at), block.load(scale + at)) : block.load(dy + at);
    };
    const auto add = [&](int64_t at, auto block, LaneSums<T>& sums,
                         LaneSums<T>& products) HWY_ATTR {
      const auto standard = block.inside(moments.standardize(block.load(x + at)));
      const auto gradient = block.load(dy + at);
      const auto term = scaled(at, block);
      sums.add(0, term);
      products.add_product(0, term, standard);
      block.store(hn::MulAdd(gradient, standard, block.load(dscale + at)), dscale + at);
      block.store(hn::Add(gradient, block.load(dbias + at)), dbias + at);
    };
    const Means<T> means = means_of<T, 1>(size, add);
    if (!dx) continue;
    const auto through_mean = all<T>(geometry.centred ? means.first : 0);
    const auto through_variance = all<T>(means.second);
    for_vectors<T>(size, [&](int64_t at, auto block) HWY_ATTR {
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

/// Halves are widened a few rows at a time, and normalised in scratch.
class HalfRows {
 public:
  HalfRows(const NormGeometry& geometry, DType dtype)
      : size_(geometry.channels),
        rows_(std::max<int64_t>(1024 / size_, 1)),
        dtype_(dtype),
        widen_(vector_converter(dtype, DType::f32)),
        narrow_(vector_converter(DType::f32, dtype)) {}

  int64_t scratch_floats() const { return 2 * round_up(rows_ * size_, 16); }

  void operator()(const float* const* in, void* out, Share rows, float* wide,
                  FunctionRef<void(const float* const*, float*, Share)> normalize) const {
    float* const residual = in[3] ? wide + scratch_floats() / 2 : nullptr;
    const float* const wide_in[] = {wide, in[1], in[2], residual};
    for (int64_t row = rows.begin; row < rows.end; row += rows_) {
      const int64_t count = std::min(rows_, rows.end - row);
      widen_(advanced(in[0], row * size_, dtype_), 1, count * size_, wide);
      if (residual) widen_(advanced(in[3], row * size_, dtype_), 1, count * size_, residual);
      normalize(wide_in, wide, {0, count});
      narrow_(wide, 1, count * size_, advanced(out, row * size_, dtype_));
    }
  }

 private:
  int64_t size_;
  int64_t rows_;
  DType dtype_;
  Converter widen_;
  Converter narrow_;
};

template <class T>
Kernel row_norm_kernel(const NormGeometry& geometry, const Call& call) {
  Kernel kernel = call.row_major_kernel("row_norm");
  const DType dtype = call.inputs[0].dtype;
  widen_all_but_data(kernel, {0, 3});
  const HalfRows halves(geometry, dtype);
  const int threads = threads_for(call, per_element * call.largest_size());
  const int64_t own_floats = is_half(dtype) ? halves.scratch_floats() : 0;
  kernel.scratch_bytes = threads * own_floats * sizeof(float);
  const size_t inputs = call.inputs.size();
  kernel.outputs[0].in_place = {0};
  if (inputs > 3 && call.inputs[3]) kernel.outputs[0].in_place.push_back(3);
  HWY_EXPORT_T(loops, normalize_rows<T>);
  kernel.run = [=, loop = HWY_DYNAMIC_POINTER_T(loops)](const Buffers& buffers) {
    const T* in[4] = {};
    for (size_t i = 0; i < inputs; ++i) in[i] = buffers.in<T>(i);
    share_out(threads, geometry.outer, [&](int thread, Share rows) {
      if (own_floats == 0) return loop(geometry, in, buffers.out<T>(), rows);
      if constexpr (std::is_same_v<T, float>) {
        halves(in, buffers.outputs[0], rows,
               static_cast<float*>(buffers.scratch) + thread * own_floats,
               [&](auto... given) { loop(geometry, given...); });
      }
    });
  };
  return kernel;
}

template <class T>
Kernel row_norm_backward_kernel(const NormGeometry& geometry, const Call& call) {
  Kernel kernel = call.row_major_kernel("row_norm");
  skip_unwanted(kernel, call);
  kernel.outputs[0].in_place = {0, 1};
  const int threads = threads_for(call, per_element * call.largest_size());
  // Each part has its own dscale and dbias: for a stretch of rows, and in f64 for all.
  constexpr int64_t stretch = 512;
  const int64_t padded = round_up(geometry.channels, 16);
  const int64_t count = 2 * padded;
  const int parts = static_cast<int>(std::min<int64_t>(threads, geometry.outer));
  kernel.scratch_bytes = count * parts * (sizeof(double) + sizeof(T));
  HWY_EXPORT_T(loops, normalize_rows_backward<T>);
  kernel.run = [=, outputs = call.outputs.size(),
                loop = HWY_DYNAMIC_POINTER_T(loops)](const Buffers& buffers) {
    auto* const totals = static_cast<double*>(buffers.scratch);
    const T* const in[] = {buffers.in<T>(0), buffers.in<T>(1), buffers.in<T>(2)};
    share_out(parts, geometry.outer, [&](int part, Share rows) {
      T* const sums = reinterpret_cast<T*>(totals + count * parts) + count * part;
      double* const own = totals + count * part;
      std::fill_n(own, count, 0.0);
      for (int64_t row = rows.begin; row < rows.end; row += stretch) {
        std::fill_n(sums, count, T{0});
        loop(geometry, in, buffers.out<T>(), sums, sums + padded,
             {row, std::min(row + stretch, rows.end)});
        for (int64_t i = 0; i < count; ++i) own[i] += sums[i];
      }
    });
    for (int part = 1; part < parts; ++part) {
      for (int64_t i = 0; i < count; ++i) totals[i] += totals[count * part + i];
    }
    for (size_t i = 1; i < outputs; ++i) {
      if (buffers.out<T>(i))
        std::copy_n(totals + (i - 1) * padded, geometry.channels, buffers.out<T>(i));
    }
  };
  return kernel;
}

template <class Op>
Kernel prepare_rows(const Op& op, const Call& call) {
  return with_real_type(call.inputs[0].dtype, [&]<class T>() {
    return row_norm_kernel<T>(op.geometry(call.inputs[0].shape), call);
  });
}

template <class Op>
Kernel prepare_rows_backward(const Op& op, const Call& call) {
  return with_real_type(call.require_reals(), [&]<class T>() {
    return row_norm_backward_kernel<T>(op.geometry(call.inputs[1].shape), call);
  });
}

}  // namespace

void implement_layer_norm(Registry& registry) {
  registry.implement(Backend::native, prepare_rows<LayerNorm>);
  registry.implement(Backend::native, prepare_rows<RmsNorm>);
  registry.implement(Backend::native, prepare_rows_backward<LayerNormBackward>);
  registry.implement(Backend::native, prepare_rows_backward<RmsNormBackward>);
}

}  // namespace tenon::native
#endif
