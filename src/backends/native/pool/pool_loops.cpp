#include "backends/native/pool/pool_loops.hpp"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/native/pool/pool_loops.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/native/pool/rows-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE::pooling {
namespace {

template <PoolPass Pass, class T>
void pool_forward(const PoolPlan& plan, const PoolArrays<T>& arrays, Share tasks) {
  const int64_t rows = plan.output_rows();
  for (int64_t task = tasks.begin; task < tasks.end;) {
    const Part part(plan, task / rows);
    for (int64_t row = task % rows; row < rows && task < tasks.end; ++row, ++task) {
      pool_row<Pass>(plan, arrays, part, PoolTaps(plan, row), part.output_row(plan, row));
    }
  }
}

/// Clears dx just ahead of the windows, so that it crosses the memory bus once.
template <PoolPass Pass, class T>
void pool_backward(const PoolPlan& plan, const PoolArrays<T>& arrays, Share tasks) {
  for (int64_t task = tasks.begin; task < tasks.end; ++task) {
    const Part part(plan, task);
    int64_t cleared = 0;
    const auto clear_until = [&](int64_t end) {
      const int64_t pixels = part.channels == plan.channels ? end - cleared : 1;
      for (; cleared < end; cleared += pixels) {
        std::fill_n(arrays.dx + part.input + cleared * plan.channels, pixels * part.channels, T{0});
      }
    };
    for (int64_t row = 0; row < plan.output_rows(); ++row) {
      const PoolTaps taps(plan, row);
      if (!taps.has_rows()) continue;
      clear_until(taps.end());
      pool_row<Pass>(plan, arrays, part, taps, part.output_row(plan, row));
    }
    clear_until(plan.input_pixels());
  }
}

}  // namespace
}  // namespace tenon::native::HWY_NAMESPACE::pooling

namespace tenon::native::HWY_NAMESPACE {

template <class T>
void run_pool(const PoolPlan& plan, PoolPass pass, const PoolArrays<T>& arrays, Share tasks) {
  using enum PoolPass;
  if (pass == max) pooling::pool_forward<max>(plan, arrays, tasks);
  if (pass == max_with_indices) pooling::pool_forward<max_with_indices>(plan, arrays, tasks);
  if constexpr (std::is_floating_point_v<T>) {
    if (pass == average) pooling::pool_forward<average>(plan, arrays, tasks);
    if (pass == max_backward) pooling::pool_backward<max_backward>(plan, arrays, tasks);
    if (pass == average_backward) pooling::pool_backward<average_backward>(plan, arrays, tasks);
  }
}

}  // namespace tenon::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::native {

template <class T>
void pool_tasks(const PoolPlan& plan, PoolPass pass, const PoolArrays<T>& arrays, Share tasks) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(run_pool<T>)(plan, pass, arrays, tasks);
}

template void pool_tasks(const PoolPlan&, PoolPass, const PoolArrays<float>&, Share);
template void pool_tasks(const PoolPlan&, PoolPass, const PoolArrays<double>&, Share);
template void pool_tasks(const PoolPlan&, PoolPass, const PoolArrays<int64_t>&, Share);

}  // namespace tenon::native
#endif
