#include "cli/timing.hpp"

#include <algorithm>
#include <cmath>

namespace tenon::cli {

double percentile(std::vector<double> samples, double percent) {
  std::ranges::sort(samples);
  const double position = percent / 100 * static_cast<double>(samples.size() - 1);
  const auto below = static_cast<size_t>(position);
  const size_t above = std::min(below + 1, samples.size() - 1);
  return std::lerp(samples[below], samples[above], position - std::floor(position));
}

}  // namespace tenon::cli
