#include "onnx/quantize/histogram.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace tenon::onnx {
namespace {

constexpr int64_t bins = 2048;

}  // namespace

Histogram::Histogram(double largest) : width_(largest / bins), counts_(bins) {}

void Histogram::add(std::span<const float> values) {
  const double per_unit = 1 / width_;
  int64_t* const counts = counts_.data();
  for (const float value : values) {
    const double bin = std::min<double>(bins - 1, std::fabs(value) * per_unit);
    counts[static_cast<int64_t>(bin)] += static_cast<int64_t>(value != 0);
  }
}

double Histogram::percentile(double percent) const {
  const auto total = static_cast<double>(std::reduce(counts_.begin(), counts_.end()));
  double allowed = total * (1 - percent / 100);
  int64_t end = bins;
  for (; end > 1 && static_cast<double>(counts_[end - 1]) <= allowed; --end) {
    allowed -= static_cast<double>(counts_[end - 1]);
  }
  return static_cast<double>(end) * width_;
}

/// Between the bins below `end`, the last of which takes all that is clipped, and what is left of
/// them once each level's count is spread evenly over its bins that are not empty.
double Histogram::divergence(int64_t end, int64_t levels) const {
  const auto sum = [&](int64_t from, int64_t to) {
    return static_cast<double>(std::reduce(counts_.begin() + from, counts_.begin() + to));
  };
  const double inside = sum(0, end);
  const double clipped = sum(end, bins);
  const auto count = [&](int64_t bin) {
    return static_cast<double>(counts_[bin]) + (bin == end - 1 ? clipped : 0);
  };
  // What a level that gets only clipped values is taken to hold, which keeps the logarithm finite.
  constexpr double least_count = 1e-4;
  double total = 0;
  for (int64_t level = 0; level < levels; ++level) {
    const int64_t first = level * end / levels;
    const int64_t last = (level + 1) * end / levels;
    double filled = 0;
    for (int64_t bin = first; bin < last; ++bin) filled += count(bin) > 0 ? 1 : 0;
    // Chance alone makes a level's bins differ by about this much, which would favour short ranges.
    total -= std::max(filled - 1, 0.0) / (2 * (inside + clipped));
    for (int64_t bin = first; bin < last; ++bin) {
      if (count(bin) == 0) continue;
      const double exact = count(bin) / (inside + clipped);
      const double coarse = std::max(sum(first, last), least_count) / filled / inside;
      total += exact * std::log(exact / coarse);
    }
  }
  return total;
}

double Histogram::least_divergent(int64_t levels) const {
  constexpr int64_t step = 16;
  // The measure is blind to how far clipped values move, and a few spikes would win any range.
  const auto shortest = std::max(levels, static_cast<int64_t>(percentile(99.99) / width_));
  int64_t best = bins;
  double least = divergence(bins, levels);
  for (int64_t end = bins - step; end >= shortest; end -= step) {
    const double found = divergence(end, levels);
    if (found >= least) continue;
    least = found;
    best = end;
  }
  return static_cast<double>(best) * width_;
}

}  // namespace tenon::onnx
