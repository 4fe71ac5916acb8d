#pragma once

#include <cstdint>

#include "tenon/dtype.hpp"

namespace tenon::native {

/// Vector loops that join elements to totals. A NaN among them gives NaN.
///
/// Arrays of totals and of shifts have room for 64 more than their count. Steps are in elements.
struct Fold {
  /// exp_sum adds exp(x - shift), where x is at most the shift.
  enum class Kind : uint8_t { sum, prod, max, min, exp_sum, abs_sum, square_sum };

  /// Rows of `width` consecutive elements. The first is at `position` of its slices.
  struct Rows {
    const void* x;
    int64_t count;
    int64_t step;
    int64_t width;
    int64_t position = 0;
  };
  /// Shifts have the dtype of the elements.
  using Join = void (*)(const Rows& rows, const void* shifts, void* totals);
  /// Notes where the elements equal the extremes, unless a position is not negative already and the
  /// first is wanted.
  using Find = void (*)(const Rows& rows, const void* extremes, bool last, int64_t* positions);

  /// What the loops read. Other dtypes must be cast to it.
  DType element;
  /// f64 for sums of floats, whose error then does not grow with their length.
  DType total;
  /// Writes the totals of no elements.
  void (*start)(void* totals, int64_t count);
  /// With one total per row, and one per column.
  Join along;
  Join across;
  /// For max and min.
  Find find_along = nullptr;
  Find find_across = nullptr;
};

/// The loops for an array of `dtype`.
Fold find_fold(Fold::Kind kind, DType dtype);

}  // namespace tenon::native
