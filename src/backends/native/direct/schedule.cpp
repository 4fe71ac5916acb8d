#include "backends/native/direct/schedule.hpp"

#include <algorithm>
#include <numeric>

#include "core/shapes.hpp"

namespace tenon::native::direct {
namespace {

/// Weights up to this size stay in the second-level cache from band to band.
constexpr size_t resident_weights = size_t{320} << 10;
/// With fewer pixels to a thread, weights cannot arrive from memory as fast as they are used.
constexpr int64_t fewest_pixels = 48;

}  // namespace

Schedule::Schedule(const Dense& dense, int threads) : dense_(dense), threads_(threads) {
  const int64_t units = dense.pixels() / dense.unit();
  if (dense.pixels() < fewest_pixels * threads || units < threads) {
    groups_ = std::min<int64_t>(threads, dense.panels());
  }
  // With resident weights a band of x should fit the first-level cache, else the second.
  const ConvGeometry& sizes = dense.geometry();
  const int64_t pixel_bytes = std::min<int64_t>(sizes.terms(), 2048) * sizeof(float);
  const int64_t band = dense.weight_bytes() <= resident_weights
                           ? std::clamp<int64_t>((16 << 10) / pixel_bytes / 24 * 24, 24, 96)
                           : std::clamp<int64_t>((384 << 10) / pixel_bytes, 98, 392);
  const int64_t band_units =
      dense.is_pointwise() ? band : ceil_div(std::max<int64_t>(band, 96), dense.unit());
  bands_ = std::min(
      round_up(ceil_div(units, band_units), threads / std::gcd<int64_t>(threads, groups_)), units);
  thread_scratch_ = dense.scratch_bytes(ceil_div(units, bands_) * dense.unit());
}

void Schedule::run(const Dense::Operands& operands, Pixels<float> y, Pixels<const float> residual,
                   void* scratch) const {
  const int64_t unit = dense_.unit();
  const bool stays_cold = dense_.weight_bytes() / groups_ > resident_weights;
  parallel(threads_, [&](int thread, int team) {
    const Share tasks = share_of(groups_ * bands_, thread, team);
    for (int64_t task = tasks.begin; task < tasks.end; ++task) {
      const Share units = share_of(dense_.pixels() / unit, static_cast<int>(task % bands_),
                                   static_cast<int>(bands_));
      const Share pixels{units.begin * unit, units.end * unit};
      const Share panels =
          share_of(dense_.panels(), static_cast<int>(task / bands_), static_cast<int>(groups_));
      dense_.run(operands,
                 {pixels, panels, y + pixels.begin, residual + pixels.begin,
                  stays_cold || task == tasks.begin},
                 static_cast<std::byte*>(scratch) + thread * thread_scratch_);
    }
  });
}

}  // namespace tenon::native::direct
