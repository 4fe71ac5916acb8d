#pragma once

#include <cstdint>

// The vector loops of the CTC loss, over one frame's states. They work on whole vectors, so each
// row must be followed by room for one.

namespace tenon::native {

struct CtcRows {
  /// The most doubles in a vector.
  static constexpr int64_t lanes = 8;

  /// to[s] = log(exp(from[s]) + exp(from[s + way]) + exp(from[s + 2 * way])), where the last term
  /// counts only if skips[s] is not 0.
  void (*join)(const double* from, int64_t way, const double* skips, int64_t states, double* to);
  /// before[s] = exp(before[s] + after[s] + loss).
  void (*weigh)(double* before, const double* after, double loss, int64_t states);
};

CtcRows ctc_rows();

}  // namespace tenon::native
