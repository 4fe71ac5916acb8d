#pragma once

// Chooses schedules by counting work, never by timing, so that a call runs the same way each time.

#include "backends/native/winograd/convolution.hpp"
#include "backends/native/winograd/weight_gradient.hpp"

namespace tenon::native::winograd {

template <class S>
struct Choice {
  S schedule;
  /// The expected time of a direct convolution, divided by that of this schedule.
  double speedup;
};

/// Less than this is within the model's error, and not worth the additional rounding.
inline constexpr double least_speedup = 1.15;

/// Whether some variant has the taps of this convolution.
bool has_variant(const Geometry& geometry);

/// The fastest schedule, given `has_variant`. Constant weights are transformed once, for free.
Choice<Schedule> choose_schedule(const Geometry& geometry, const Routines& routines, int threads,
                                 bool constant_weights);

/// The same for the gradient of the weights.
Choice<GradientSchedule> choose_gradient_schedule(const Geometry& geometry,
                                                  const Routines& routines, int threads);

}  // namespace tenon::native::winograd
