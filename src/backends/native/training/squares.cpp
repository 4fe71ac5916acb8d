// The mean-squared loss, its gradient, and the squared norm.

#include <algorithm>
#include <numeric>

#include "backends/native/simd/reals.hpp"
#include "backends/native/training/flat_kernel.hpp"
#include "core/parallel.hpp"
#include "core/shapes.hpp"
#include "ops/loss.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/native/training/squares.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// Per-target headers follow highway.h.
#include "backends/native/simd/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE {

/// The sum of (x - target)^2 in f64; a null target stands for zeros.
template <class T>
HWY_FLATTEN double sum_squares(const T* x, const T* target, Share share) {
  LaneSums<double> squares;
  for_vectors<double, 4>(share.end - share.begin, [&](int64_t at, auto block) HWY_ATTR {
    for (int v = 0; v < block.vectors; ++v) {
      auto difference = block.load(x + share.begin + at, v);
      if (target != nullptr) difference -= block.load(target + share.begin + at, v);
      squares.add_product(v, difference, difference);
    }
  });
  return squares.total();
}

template <class T>
HWY_FLATTEN void square_differences(const T* x, const T* target, T* y, int64_t size) {
  for_vectors<T>(size, [&](int64_t i, int64_t count) HWY_ATTR {
    const VecOf<T> difference = load(x + i, count) - load(target + i, count);
    store(difference * difference, y + i, count);
  });
}

/// dx = (x - target) * factor * dy, where a null dy stands for ones.
template <class T>
HWY_FLATTEN void scale_differences(const T* x, const T* target, const T* dy, double factor, T* dx,
                                   int64_t size) {
  for_vectors<T>(size, [&](int64_t i, int64_t count) HWY_ATTR {
    const VecOf<T> scaled = (load(x + i, count) - load(target + i, count)) * all<T>(factor);
    store(dy == nullptr ? scaled : scaled * load(dy + i, count), dx + i, count);
  });
}

}  // namespace tenon::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::native {
namespace {

/// Sums chunk by chunk, so that the result does not depend on the threads.
template <class T, class Result = T>
Kernel sum_kernel(const Call& call, double divisor) {
  static constexpr int64_t chunk = 4096;
  const int64_t size = call.inputs[0].size();
  const int64_t chunks = ceil_div(size, chunk);
  const bool has_target = call.inputs.size() == 2;
  Kernel kernel = flat_kernel(call, 0, "vector_sum_of_squares");
  kernel.scratch_bytes = chunks * sizeof(double);
  HWY_EXPORT_T(loops, sum_squares<T>);
  kernel.run = [=, loop = HWY_DYNAMIC_POINTER_T(loops)](const Buffers& buffers) {
    auto* sums = static_cast<double*>(buffers.scratch);
    const T* target = has_target ? buffers.in<T>(1) : nullptr;
    parallel_for(chunks, grain_for(chunk), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const Share share{i * chunk, std::min(size, (i + 1) * chunk)};
        sums[i] = loop(buffers.in<T>(0), target, share);
      }
    });
    *buffers.out<Result>() =
        static_cast<Result>(std::accumulate(sums, sums + chunks, 0.0) / divisor);
  };
  return kernel;
}

Kernel prepare_squared_norm(const SquaredNorm& /*op*/, const Call& call) {
  return with_real_type(call.inputs[0].dtype,
                        [&]<class T>() { return sum_kernel<T, double>(call, 1); });
}

template <class T>
Kernel prepare_mse(const MseLoss& op, const Call& call) {
  const int64_t size = call.inputs[0].size();
  if (op.reduction == LossReduction::sum) return sum_kernel<T>(call, 1);
  if (op.reduction == LossReduction::mean) return sum_kernel<T>(call, static_cast<double>(size));
  Kernel kernel = flat_kernel(call, 0, "vector_loop");
  kernel.outputs[0].in_place = {0, 1};
  kernel.run = [size](const Buffers& buffers) {
    HWY_EXPORT_T(loops, square_differences<T>);
    const auto loop = HWY_DYNAMIC_POINTER_T(loops);
    parallel_for(size, grain_for(1), [&](int64_t begin, int64_t end) {
      loop(buffers.in<T>(0) + begin, buffers.in<T>(1) + begin, buffers.out<T>() + begin,
           end - begin);
    });
  };
  return kernel;
}

template <class T>
Kernel prepare_mse_backward(const MseLossBackward& op, const Call& call) {
  Kernel kernel = flat_kernel(call, 1, "vector_loop");
  kernel.outputs[0].in_place = {0, 1, 2};
  kernel.run = [op, size = call.inputs[1].size()](const Buffers& buffers) {
    HWY_EXPORT_T(loops, scale_differences<T>);
    const auto loop = HWY_DYNAMIC_POINTER_T(loops);
    const bool is_reduced = op.reduction != LossReduction::none;
    const double factor = op.factor(size) * (is_reduced ? *buffers.in<T>(0) : 1.0);
    parallel_for(size, grain_for(1), [&](int64_t begin, int64_t end) {
      loop(buffers.in<T>(1) + begin, buffers.in<T>(2) + begin,
           is_reduced ? nullptr : buffers.in<T>(0) + begin, factor, buffers.out<T>() + begin,
           end - begin);
    });
  };
  return kernel;
}

}  // namespace

void implement_squares(Registry& registry) {
  offer_for_reals<prepare_mse<float>, prepare_mse<double>>(registry);
  offer_for_reals<prepare_mse_backward<float>, prepare_mse_backward<double>>(registry);
  registry.implement<SquaredNorm>(Backend::native, prepare_squared_norm);
}

}  // namespace tenon::native
#endif
