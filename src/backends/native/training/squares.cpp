// The mean-squared loss, its gradient, and the squared norm.

#include <algorithm>
#include <numeric>

#include "backends/native/training/flat_kernel.hpp"
#include "core/parallel.hpp"
#include "core/shapes.hpp"
#include "ops/loss.hpp"
#include "runtime/dispatch/registry.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/native/training/squares.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// Per-target headers follow highway.h.
#include "backends/native/simd/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE {

/// The sum of (x - target)^2 in f64; a null target stands for zeros.
HWY_FLATTEN double sum_squares(const float* x, const float* target, Share share) {
  const hn::ScalableTag<double> wide;
  const hn::Rebind<float, decltype(wide)> narrow;
  const auto step = static_cast<int64_t>(hn::Lanes(wide));
  auto total = hn::Zero(wide);
  const auto add = [&](int64_t i, int64_t count) HWY_ATTR {
    auto difference = hn::PromoteTo(wide, hn::LoadN(narrow, x + i, count));
    if (target != nullptr) difference -= hn::PromoteTo(wide, hn::LoadN(narrow, target + i, count));
    total = hn::MulAdd(difference, difference, total);
  };
  int64_t i = share.begin;
  for (; i + step <= share.end; i += step) add(i, step);
  add(i, share.end - i);
  return hn::ReduceSum(wide, total);
}

HWY_FLATTEN void square_differences(const float* x, const float* target, float* y, int64_t size) {
  for_vectors(size, [&](int64_t i, int64_t count) HWY_ATTR {
    const V difference = load(x + i, count) - load(target + i, count);
    store(difference * difference, y + i, count);
  });
}

/// dx = (x - target) * factor * dy, where a null dy stands for ones.
HWY_FLATTEN void scale_differences(const float* x, const float* target, const float* dy,
                                   double factor, float* dx, int64_t size) {
  for_vectors(size, [&](int64_t i, int64_t count) HWY_ATTR {
    const V scaled = (load(x + i, count) - load(target + i, count)) * all(factor);
    store(dy == nullptr ? scaled : scaled * load(dy + i, count), dx + i, count);
  });
}

}  // namespace tenon::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::native {
namespace {

HWY_EXPORT(sum_squares);
HWY_EXPORT(square_differences);
HWY_EXPORT(scale_differences);

/// Sums chunk by chunk, so that the result does not depend on the threads.
template <class Result>
Kernel sum_kernel(const Call& call, double divisor) {
  static constexpr int64_t chunk = 4096;
  const int64_t size = call.inputs[0].size();
  const int64_t chunks = ceil_div(size, chunk);
  const bool has_target = call.inputs.size() == 2;
  Kernel kernel = flat_kernel(call, 0, "vector_sum_of_squares");
  kernel.scratch_bytes = chunks * sizeof(double);
  kernel.run = [=](const Buffers& buffers) {
    auto* sums = static_cast<double*>(buffers.scratch);
    const float* target = has_target ? buffers.in(1) : nullptr;
    parallel_for(chunks, grain_for(chunk), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const Share share{i * chunk, std::min(size, (i + 1) * chunk)};
        sums[i] = HWY_DYNAMIC_DISPATCH(sum_squares)(buffers.in(0), target, share);
      }
    });
    *buffers.out<Result>() =
        static_cast<Result>(std::accumulate(sums, sums + chunks, 0.0) / divisor);
  };
  return kernel;
}

Kernel prepare_squared_norm(const SquaredNorm& /*op*/, const Call& call) {
  return sum_kernel<double>(call, 1);
}

Kernel prepare_loss(const MseLoss& op, const Call& call) {
  const int64_t size = call.inputs[0].size();
  if (op.reduction == LossReduction::sum) return sum_kernel<float>(call, 1);
  if (op.reduction == LossReduction::mean)
    return sum_kernel<float>(call, static_cast<double>(size));
  Kernel kernel = flat_kernel(call, 0, "vector_loop");
  kernel.outputs[0].in_place = {0, 1};
  kernel.run = [size](const Buffers& buffers) {
    const auto loop = HWY_DYNAMIC_POINTER(square_differences);
    parallel_for(size, grain_for(1), [&](int64_t begin, int64_t end) {
      loop(buffers.in(0) + begin, buffers.in(1) + begin, buffers.out() + begin, end - begin);
    });
  };
  return kernel;
}

Kernel prepare_backward(const MseLossBackward& op, const Call& call) {
  Kernel kernel = flat_kernel(call, 1, "vector_loop");
  kernel.outputs[0].in_place = {0, 1, 2};
  kernel.run = [op, size = call.inputs[1].size()](const Buffers& buffers) {
    const auto loop = HWY_DYNAMIC_POINTER(scale_differences);
    const bool is_reduced = op.reduction != LossReduction::none;
    const double factor = op.factor(size) * (is_reduced ? *buffers.in(0) : 1.0);
    parallel_for(size, grain_for(1), [&](int64_t begin, int64_t end) {
      loop(buffers.in(1) + begin, buffers.in(2) + begin,
           is_reduced ? nullptr : buffers.in(0) + begin, factor, buffers.out() + begin,
           end - begin);
    });
  };
  return kernel;
}

}  // namespace

void implement_squares(Registry& registry) {
  registry.implement<MseLoss>(Backend::native, prepare_loss);
  registry.implement<MseLossBackward>(Backend::native, prepare_backward);
  registry.implement<SquaredNorm>(Backend::native, prepare_squared_norm);
}

}  // namespace tenon::native
#endif
