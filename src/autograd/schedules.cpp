#include "tenon/schedules.hpp"

#include <cmath>
#include <numbers>

#include "core/errors.hpp"

namespace tenon {

double LearningRateSchedule::operator()(int64_t step) const {
  require(std::isfinite(peak) && peak >= 0, "schedule: peak must be finite and 0 or more, but is ",
          peak);
  require(floor >= 0 && floor <= peak, "schedule: floor must be in [0, ", peak, "], but is ",
          floor);
  require(warmup_steps >= 0, "schedule: warmup_steps must be 0 or more, but is ", warmup_steps);
  require(decay == Decay::constant || total_steps > warmup_steps, "schedule: a decay needs more ",
          "total_steps than the ", warmup_steps, " warmup_steps, but has ", total_steps);
  require(decay != Decay::constant || floor == 0, "schedule: a floor needs a decay");
  require(step >= 0, "schedule: step must be 0 or more, but is ", step);

  if (step < warmup_steps)
    return peak * (static_cast<double>(step) / static_cast<double>(warmup_steps));
  if (decay == Decay::constant || step == warmup_steps) return peak;
  if (step >= total_steps) return floor;
  const double progress =
      static_cast<double>(step - warmup_steps) / static_cast<double>(total_steps - warmup_steps);
  const double left =
      decay == Decay::linear ? 1 - progress : (1 + std::cos(std::numbers::pi * progress)) / 2;
  return floor + (peak - floor) * left;
}

}  // namespace tenon
