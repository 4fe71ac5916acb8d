#include "backends/native/int8/order.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

namespace tenon::native {
namespace {

/// Whether no x can overflow a lane that sums the same pair of weights from each of some quads.
template <int Quads>
bool fits_16_bits(const uint32_t* quads, int64_t width) {
  constexpr int16_t most = INT16_MAX / UINT8_MAX;
  int16_t largest = 0;
  for (int64_t lane = 0; lane < 2 * width; ++lane) {
    int16_t positive = 0;
    int16_t negative = 0;
    for (int i = 0; i < Quads; ++i) {
      int16_t pair = 0;
      std::memcpy(&pair, reinterpret_cast<const char*>(quads + i * width) + 2 * lane, sizeof(pair));
      for (const int16_t upper : {pair, static_cast<int16_t>(pair << 8)}) {
        positive += std::max<int16_t>(upper >> 8, 0);
        negative -= std::min<int16_t>(upper >> 8, 0);
      }
    }
    largest = std::max(largest, std::max(positive, negative));
  }
  return largest <= most;
}

/// Leaves the weights as the step reads them.
Step choose_step(uint32_t* weights, int64_t width, bool has_next) {
  if (has_next && fits_16_bits<2>(weights, width)) return Step::two_quads;
  for (const Step step : {Step::one_quad, Step::rotated_once, Step::rotated_twice}) {
    if (fits_16_bits<1>(weights, width)) return step;
    std::transform(weights, weights + width, weights, rotated);
  }
  return Step::widened;
}

}  // namespace

void write_order(uint32_t* weights, int64_t quads, int64_t width, int32_t* order) {
  std::array<std::vector<int32_t>, step_kinds> starts;
  for (int32_t index = 0; index < quads; ++index) {
    const Step step = choose_step(weights + index * width, width, index + 1 < quads);
    starts[static_cast<int>(step)].push_back(index);
    if (step == Step::two_quads) ++index;
  }
  for (const std::vector<int32_t>& some : starts) {
    *order++ = static_cast<int32_t>(some.size());
    order = std::ranges::copy(some, order).out;
  }
}

}  // namespace tenon::native
