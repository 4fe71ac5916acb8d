#pragma once

#include <cstdint>

namespace tenon::native {

/// Vector loops that combine f32 elements. A NaN among them gives NaN.
struct Fold {
  /// exp_sum adds exp(x - shift), where x is at most the shift.
  enum class Kind : uint8_t { sum, max, min, exp_sum };

  /// Combines `count` consecutive elements.
  double (*run)(const float* x, int64_t count, float shift);
  /// Combines each of `width` columns over `rows` rows that lie `step` apart. Sums are as accurate
  /// as f32 allows, so take few rows at a time.
  void (*columns)(const float* x, int64_t rows, int64_t step, int64_t width, const float* shifts,
                  float* results);
};

Fold find_fold(Fold::Kind kind);

}  // namespace tenon::native
