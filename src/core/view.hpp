#pragma once

#include <optional>

#include "tenon/layout.hpp"

namespace tenon {

/// Picks elements out of a flat sequence. No stride is negative.
struct View {
  Shape shape;
  Dims strides;
  int64_t offset = 0;

  /// All of a row-major array.
  static View whole(const Shape& shape);

  /// The same elements under another shape, if strides can express that.
  std::optional<View> reshaped(const Shape& target) const;

  /// Given that this view picks from a row-major array of shape `base`, the view that picks the
  /// same elements when that array has `base_strides` instead, if there is one.
  std::optional<View> restrided(const Shape& base, const Dims& base_strides) const;

  bool operator==(const View&) const = default;
};

}  // namespace tenon
