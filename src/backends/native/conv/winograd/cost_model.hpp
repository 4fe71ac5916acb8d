#pragma once

// Chooses schedules by counting work, never by timing, so that a call runs the same way each time.

#include <vector>

#include "backends/native/conv/winograd/convolution.hpp"
#include "backends/native/conv/winograd/weight_gradient.hpp"

namespace tenon::native::winograd {

template <class S>
struct Choice {
  S schedule;
  /// The expected time of a direct f32 convolution, divided by that of this schedule.
  double speedup;
};

/// Less than this is within the model's error, and not worth the additional rounding.
inline constexpr double least_speedup = 1.15;

/// How much faster than in f32 a direct convolution is with vector instructions for bf16.
double direct_bf16_speedup(const Geometry& geometry);

/// Whether some variant has the taps of this convolution.
bool has_variant(const Geometry& geometry);

/// The variants that have its taps and are accurate enough at its depth.
std::vector<Variant> accurate_variants(const Geometry& geometry);

/// The fastest schedule, given `has_variant`, with this `tile` unless that is 0. Constant weights
/// are transformed once, for free.
Choice<Schedule> choose_schedule(const Geometry& geometry, const Routines& routines, int threads,
                                 bool constant_weights, int tile = 0);

/// The same for the gradient of the weights.
Choice<GradientSchedule> choose_gradient_schedule(const Geometry& geometry,
                                                  const Routines& routines, int threads,
                                                  int tile = 0);

}  // namespace tenon::native::winograd
