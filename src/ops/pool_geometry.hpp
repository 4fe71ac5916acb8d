#pragma once

#include <optional>

#include "ops/window.hpp"
#include "tenon/ops/pool.hpp"

namespace tenon {

/// The part of one window, along one axis, that lies on the input.
struct PoolSpan {
  int64_t first;
  int64_t count;    ///< Taps, a dilation apart; 0 if the window holds only padding.
  int64_t divisor;  ///< The taps that an average counts, at least 1.
};

/// The checked sizes and windows of a sliding or an adaptive pooling.
struct PoolGeometry {
  /// Both throw unless x fits the other argument.
  static PoolGeometry sliding(const Shape& x, const PoolOptions& options);
  static PoolGeometry adaptive(const Shape& x, const Dims& size);

  size_t rank() const { return input.size(); }
  Shape input_shape() const { return Shape{batch, channels}.joined(input); }
  Shape output_shape() const { return Shape{batch, channels}.joined(output); }
  int64_t dilation(size_t axis) const { return window ? window->dilation[axis] : 1; }
  PoolSpan span(size_t axis, int64_t at) const;
  /// A bound on the input elements in one window.
  int64_t taps() const;

  int64_t batch = 0;
  int64_t channels = 0;
  Dims input;  ///< Spatial sizes.
  Dims output;
  /// Absent if adaptive windows differ in size or distance.
  std::optional<Window> window;
  bool count_padding = false;
};

}  // namespace tenon
