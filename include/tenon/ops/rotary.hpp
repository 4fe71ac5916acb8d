#pragma once

#include "tenon/ndarray.hpp"

namespace tenon {

struct RotaryOptions {
  /// Whether pair i is the neighbours 2 i and 2 i + 1. Otherwise it is i and i + P.
  bool interleaved = false;
};

/// Rotates the first P pairs of x [..., D], each by its own angle, and keeps the shape.
///
/// The angles' cos and sin are [..., P], and broadcast over the other axes of x. The pair (a, b)
/// becomes (a cos - b sin, b cos + a sin).
TENON_API NDArray rotary_embedding(const NDArray& x, const NDArray& cos, const NDArray& sin,
                                   const RotaryOptions& options = {}, const Output& out = {});

}  // namespace tenon
