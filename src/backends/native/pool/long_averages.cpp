#include "backends/native/pool/long_averages.hpp"

#include <algorithm>

#include "backends/native/reduce/folds.hpp"

namespace tenon::native {
namespace {

/// The channels that are summed together, and the pixels that are added in f32.
constexpr int64_t tile_channels = 512;
constexpr int64_t stretch = 256;

using Spans = std::array<PoolSpan, 3>;

/// Adds one row of a window, which starts at `x`, to the totals of `width` channels.
void add_row(const PoolPlan& plan, const Fold& fold, const float* x, int64_t pixels, int64_t width,
             double* totals) {
  const int64_t step = plan.dilation[2] * plan.channels;
  if (step == 1) {
    totals[0] += fold.run(x, pixels, 0);
    return;
  }
  alignas(64) float parts[tile_channels];
  for (int64_t done = 0; done < pixels; done += stretch) {
    fold.columns(x + done * step, std::min(stretch, pixels - done), step, width, nullptr, parts);
    for (int64_t i = 0; i < width; ++i) totals[i] += parts[i];
  }
}

void average_window(const PoolPlan& plan, const Fold& fold, const Spans& spans, const float* x,
                    int64_t width, float* y) {
  double totals[tile_channels];
  std::fill_n(totals, width, 0.0);
  for (int64_t z = 0; z < spans[0].count; ++z) {
    for (int64_t h = 0; h < spans[1].count && spans[2].count > 0; ++h) {
      const int64_t slice = spans[0].first + z * plan.dilation[0];
      const int64_t row = slice * plan.input[1] + spans[1].first + h * plan.dilation[1];
      add_row(plan, fold, x + (row * plan.input[2] + spans[2].first) * plan.channels,
              spans[2].count, width, totals);
    }
  }
  double divisor = 1;
  for (const PoolSpan& span : spans) divisor *= static_cast<double>(span.divisor);
  for (int64_t i = 0; i < width; ++i) y[i] = static_cast<float>(totals[i] / divisor);
}

}  // namespace

bool has_long_windows(const PoolPlan& plan) {
  constexpr double most_terms = 2048;
  const auto longest = [&](size_t axis) {
    return static_cast<double>(std::ranges::max(plan.spans[axis], {}, &PoolSpan::count).count);
  };
  // In a plane the rows are added to each other first, and then the columns.
  const double rows = longest(0) * longest(1);
  return (plan.channels == 1 ? std::max(rows, longest(2)) : rows * longest(2)) > most_terms;
}

void average_long_windows(const PoolPlan& plan, const PoolArrays& arrays, Share tasks) {
  const Fold fold = find_fold(Fold::Kind::sum);
  for (int64_t task = tasks.begin; task < tasks.end; ++task) {
    const int64_t row = task % plan.output_rows();
    const int64_t image = task / plan.output_rows() / plan.chunks();
    const int64_t first = task / plan.output_rows() % plan.chunks() * plan.chunk;
    const int64_t end = std::min(first + plan.chunk, plan.channels);
    const float* const x = arrays.x + image * plan.input_pixels() * plan.channels;
    float* y =
        arrays.y + (image * plan.output_rows() + row) * std::ssize(plan.spans[2]) * plan.channels;
    for (const PoolSpan& span : plan.spans[2]) {
      const Spans spans = {plan.spans[0][row / plan.spans[1].size()],
                           plan.spans[1][row % plan.spans[1].size()], span};
      for (int64_t channel = first; channel < end; channel += tile_channels) {
        average_window(plan, fold, spans, x + channel, std::min(tile_channels, end - channel),
                       y + channel);
      }
      y += plan.channels;
    }
  }
}

}  // namespace tenon::native
