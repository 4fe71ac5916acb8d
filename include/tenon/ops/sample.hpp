#pragma once

#include "tenon/random.hpp"

namespace tenon {

struct SampleOptions {
  /// Divides the logits. With 0 the largest is chosen.
  double temperature = 1;
  /// If positive, only this many of the largest can be chosen.
  int64_t top_k = 0;
  /// Of those, only the fewest largest that have this share of their probability.
  double top_p = 1;
};

/// Draws a position from the softmax of each row of logits [..., V], which gives i64 [...].
///
/// It takes one draw from the generator. Among equal logits the earlier counts as the larger. Minus
/// infinity rules a position out. It throws on NaN, on plus infinity, and if none is left.
TENON_API NDArray sample(const NDArray& logits, Generator& generator,
                         const SampleOptions& options = {}, const Output& out = {});

}  // namespace tenon
