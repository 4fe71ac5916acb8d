#include "backends/native/pool/long_averages.hpp"

#include <algorithm>

#include "backends/native/reduce/folds.hpp"
#include "core/elements.hpp"

namespace tenon::native {
namespace {

/// The channels that are summed together.
constexpr int64_t tile_channels = 512;

using Spans = std::array<PoolSpan, 3>;

void average_window(const PoolPlan& plan, const Fold& fold, const Spans& spans, const void* x,
                    int64_t width, void* y) {
  const int64_t step = plan.dilation[2] * plan.channels;
  double totals[tile_channels + 64];
  fold.start(totals, width);
  for (int64_t z = 0; z < spans[0].count; ++z) {
    for (int64_t h = 0; h < spans[1].count && spans[2].count > 0; ++h) {
      const int64_t slice = spans[0].first + z * plan.dilation[0];
      const int64_t row = slice * plan.input[1] + spans[1].first + h * plan.dilation[1];
      const void* const first =
          advanced(x, (row * plan.input[2] + spans[2].first) * plan.channels, fold.element);
      if (step == 1)
        fold.along({first, 1, 0, spans[2].count}, nullptr, totals);
      else
        fold.across({first, spans[2].count, step, width}, nullptr, totals);
    }
  }
  double divisor = 1;
  for (const PoolSpan& span : spans) divisor *= static_cast<double>(span.divisor);
  with_real_type(fold.element, [&]<class T>() {
    for (int64_t i = 0; i < width; ++i) static_cast<T*>(y)[i] = static_cast<T>(totals[i] / divisor);
  });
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

void average_long_windows(const PoolPlan& plan, DType dtype, const void* x, void* y, Share tasks) {
  const Fold fold = find_fold(Fold::Kind::sum, dtype);
  for (int64_t task = tasks.begin; task < tasks.end; ++task) {
    const int64_t row = task % plan.output_rows();
    const int64_t image = task / plan.output_rows() / plan.chunks();
    const int64_t first = task / plan.output_rows() % plan.chunks() * plan.chunk;
    const int64_t end = std::min(first + plan.chunk, plan.channels);
    const int64_t from = image * plan.input_pixels() * plan.channels;
    int64_t to = (image * plan.output_rows() + row) * std::ssize(plan.spans[2]) * plan.channels;
    for (const PoolSpan& span : plan.spans[2]) {
      const Spans spans = {plan.spans[0][row / plan.spans[1].size()],
                           plan.spans[1][row % plan.spans[1].size()], span};
      for (int64_t channel = first; channel < end; channel += tile_channels) {
        average_window(plan, fold, spans, advanced(x, from + channel, dtype),
                       std::min(tile_channels, end - channel), advanced(y, to + channel, dtype));
      }
      to += plan.channels;
    }
  }
}

}  // namespace tenon::native
