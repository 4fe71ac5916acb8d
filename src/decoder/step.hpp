#pragma once

#include "decoder/weights.hpp"

namespace tenon::decoder {

/// The inputs of a step, whose T rows belong to S sequences.
namespace step_input {
inline constexpr size_t tokens = 0;  ///< [T]
inline constexpr size_t angles = 1;  ///< [2, T, 1, pairs]: cos, then sin.
inline constexpr size_t spans = 2;   ///< [S, 2], as `cached_attention` takes them.
inline constexpr size_t wanted = 3;  ///< The rows that need logits.
inline constexpr size_t caches = 4;  ///< S for each layer in turn.
}  // namespace step_input

/// Gives each layer's new keys and values, and last the logits.
Arrays run_step(const Weights& weights, const Arrays& inputs);

}  // namespace tenon::decoder
