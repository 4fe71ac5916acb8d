// Backward pooling in bf16, through a band of rows in f32.

#include <algorithm>
#include <cstring>

#include "backends/native/pool/pool_loops.hpp"
#include "backends/native/simd/casts.hpp"
#include "core/shapes.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/native/pool/bands.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/native/pool/rows-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::native::HWY_NAMESPACE::pooling {
namespace {

/// The input pixels that windows may still reach, with their x and their sums of dx in f32.
class Band {
 public:
  Band(const PoolPlan& plan, const Bf16PoolArrays& arrays, const Part& part)
      : plan_(plan),
        arrays_(arrays),
        part_(part),
        x_(arrays.scratch),
        dx_(x_ + plan.band * plan.channels),
        dy_(dx_ + plan.band * plan.channels) {}

  void add_row(int64_t row) {
    const PoolTaps taps(plan_, row);
    if (!taps.has_rows()) return;
    if (taps.end() > begin_ + plan_.band) finish_before(plan_.first_needed[row]);
    extend_to(taps.end());
    for_runs(std::ssize(plan_.spans[2]), [&](int64_t at, int64_t count) {
      widen_(arrays_.dy + part_.output_row(plan_, row) + at, 1, count, dy_ + at);
    });
    Part held = part_;
    held.input = 0;
    (arrays_.x ? pool_row<PoolPass::max_backward, float>
               : pool_row<PoolPass::average_backward, float>)(plan_,
                                                              {.x = x_, .dy = dy_, .dx = dx_}, held,
                                                              PoolTaps(plan_, row, begin_), 0);
  }

  /// Writes dx up to `pixel`, which then starts the band.
  void finish_before(int64_t pixel) {
    const int64_t summed = std::min(pixel, end_);
    for_runs(summed - begin_, [&](int64_t at, int64_t count) {
      narrow_(dx_ + at, 1, count, arrays_.dx + in_array(begin_) + at);
    });
    for_runs(pixel - summed, [&](int64_t at, int64_t count) {
      std::fill_n(arrays_.dx + in_array(summed) + at, count, BFloat16{});
    });
    for (float* const held : {x_, dx_}) {
      std::memmove(held, held + in_band(summed), (end_ - summed) * plan_.channels * sizeof(float));
    }
    begin_ = pixel;
    end_ = std::max(end_, pixel);
  }

 private:
  int64_t in_array(int64_t pixel) const { return part_.input + pixel * plan_.channels; }
  int64_t in_band(int64_t pixel) const { return (pixel - begin_) * plan_.channels; }

  /// Calls `visit(offset, count)` for the part's channels of some consecutive pixels.
  template <class Visit>
  void for_runs(int64_t pixels, const Visit& visit) const {
    const int64_t step = part_.channels == plan_.channels ? pixels : 1;
    for (int64_t n = 0; n < pixels; n += step) visit(n * plan_.channels, step * part_.channels);
  }

  void extend_to(int64_t pixel) {
    for_runs(pixel - end_, [&](int64_t at, int64_t count) {
      if (arrays_.x) widen_(arrays_.x + in_array(end_) + at, 1, count, x_ + in_band(end_) + at);
      std::fill_n(dx_ + in_band(end_) + at, count, 0.0F);
    });
    end_ = std::max(end_, pixel);
  }

  const PoolPlan& plan_;
  const Bf16PoolArrays& arrays_;
  const Part part_;
  float* const x_;
  float* const dx_;
  float* const dy_;
  const Converter widen_ = vector_converter(DType::bf16, DType::f32);
  const Converter narrow_ = vector_converter(DType::f32, DType::bf16);
  int64_t begin_ = 0;
  int64_t end_ = 0;
};

}  // namespace
}  // namespace tenon::native::HWY_NAMESPACE::pooling

namespace tenon::native::HWY_NAMESPACE {

int64_t measure_bands(PoolPlan& plan) {
  plan.first_needed.resize(plan.output_rows());
  int64_t first = plan.input_pixels();
  int64_t widest = 0;
  for (int64_t row = plan.output_rows(); row-- > 0;) {
    const pooling::PoolTaps taps(plan, row);
    if (!taps.has_rows()) continue;
    plan.first_needed[row] = first = std::min(first, taps.row_start(0, 0));
    widest = std::max(widest, taps.end() - first);
  }
  // With room for two, the band moves seldom enough for its copies not to count.
  plan.band = std::min(2 * widest, plan.input_pixels());
  return round_up((2 * plan.band + std::ssize(plan.spans[2])) * plan.channels, 16);
}

void run_bands(const PoolPlan& plan, const Bf16PoolArrays& arrays, Share tasks) {
  for (int64_t task = tasks.begin; task < tasks.end; ++task) {
    pooling::Band band(plan, arrays, pooling::Part(plan, task));
    for (int64_t row = 0; row < plan.output_rows(); ++row) band.add_row(row);
    band.finish_before(plan.input_pixels());
  }
}

}  // namespace tenon::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::native {

HWY_EXPORT(measure_bands);
HWY_EXPORT(run_bands);

int64_t plan_bands(PoolPlan& plan) { return HWY_DYNAMIC_DISPATCH(measure_bands)(plan); }

void pool_backward_in_bf16(const PoolPlan& plan, const Bf16PoolArrays& arrays, Share tasks) {
  HWY_DYNAMIC_DISPATCH(run_bands)(plan, arrays, tasks);
}

}  // namespace tenon::native
#endif
