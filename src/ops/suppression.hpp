#pragma once

#include <algorithm>
#include <cmath>

#include "runtime/operator/op.hpp"
#include "tenon/ops/detection.hpp"

namespace tenon {

/// A box, with its corners in order.
struct Box {
  template <class T>
  static Box of(const T* numbers, bool centered) {
    Box box{};
    for (int axis = 0; axis < 2; ++axis) {
      const double first = numbers[axis];
      const double second = numbers[axis + 2];
      const double from = centered ? first - second / 2 : first;
      const double to = centered ? first + second / 2 : second;
      box.low[axis] = std::min(from, to);
      box.high[axis] = std::max(to, from);
    }
    return box;
  }

  double area() const { return (high[0] - low[0]) * (high[1] - low[1]); }

  /// Intersection over union; 0 or NaN if they do not meet.
  double overlap(const Box& other) const {
    const double height = std::min(high[0], other.high[0]) - std::max(low[0], other.low[0]);
    const double width = std::min(high[1], other.high[1]) - std::max(low[1], other.low[1]);
    if (height <= 0 || width <= 0) return 0;
    return height * width / (area() + other.area() - height * width);
  }

  double low[2];
  double high[2];
};

/// `selected` has room for the most rows that there can be: `count` results, and then zeros.
///
/// Thresholds are compared in f32, so that a score of 0.4f does not exceed one of 0.4.
struct NonMaxSuppression {
  static constexpr OpNames names{"non_max_suppression", "boxes scores", "selected count",
                                 "iou_threshold score_threshold max_per_class centered"};
  SuppressionOptions options;

  int64_t most_per_class(int64_t boxes) const {
    return std::min(options.max_per_class.value_or(boxes), boxes);
  }
  bool is_candidate(double score) const {
    if (!options.score_threshold) return !std::isnan(score);
    return static_cast<float>(score) > static_cast<float>(*options.score_threshold);
  }
  bool suppresses(const Box& kept, const Box& box) const {
    return static_cast<float>(kept.overlap(box)) > static_cast<float>(options.iou_threshold);
  }

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
};

}  // namespace tenon
