#pragma once

#include <cstdint>

#include "tenon/export.hpp"

namespace tenon {

/// What a learning rate does after its warm-up. `cosine` follows half a period.
enum class Decay : uint8_t { constant, linear, cosine };

/// A rate that rises in a straight line from 0 to `peak`, and then stays or falls to `floor`.
///
/// Before each step: `optimizer.set_learning_rate(schedule(optimizer.steps()))`.
struct LearningRateSchedule {
  double peak = 0;
  int64_t warmup_steps = 0;
  Decay decay = Decay::constant;
  int64_t total_steps = 0;  ///< Where a decay reaches the floor. It includes the warm-up.
  double floor = 0;

  /// The rate after `step` steps. Throws if that is negative, or a field is out of range.
  TENON_API double operator()(int64_t step) const;
};

}  // namespace tenon
