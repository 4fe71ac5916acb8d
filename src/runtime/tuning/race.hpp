#pragma once

#include <cstddef>

#include "core/function_ref.hpp"

// Decisions from timings on a noisy machine. Candidates take turns, so that a slow spell meets all.

namespace tenon::tuning {

/// Runs a candidate once and gives its seconds.
using Timer = FunctionRef<double(size_t candidate)>;
/// Whether the time that was allowed is used up. A few rounds are run regardless.
using Deadline = FunctionRef<bool()>;

/// The candidate, of `count`, with the lowest median. Those far behind drop out early.
size_t fastest(size_t count, Timer time, Deadline is_over);

struct Duel {
  double default_seconds;
  double challenger_seconds;
  bool challenger_wins;
};

/// Times the default, which is candidate 0, against candidate 1. That wins only if it is faster in
/// four of five rounds, and `min_speedup` times as fast in the median round.
Duel duel(Timer time, Deadline is_over, double min_speedup);

}  // namespace tenon::tuning
