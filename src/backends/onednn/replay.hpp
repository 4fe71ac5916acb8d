#pragma once

#include <algorithm>

#include "runtime/dispatch/kernel.hpp"

namespace tenon::onednn {

/// A backward kernel that first runs the forward one, for the workspace or the statistics that it
/// needs. So nothing opaque has to survive from the forward call, which may have run elsewhere.
///
/// Both are mappings of one call. They take their inputs in the same layouts, and their first
/// temporaries are the shared ones, in the same order.
inline Kernel after_replay(const Kernel& forward, Kernel backward) {
  backward.scratch_bytes = std::max(backward.scratch_bytes, forward.scratch_bytes);
  backward.held_bytes += forward.held_bytes;
  backward.run = [first = forward.run, second = backward.run](const Buffers& buffers) {
    first(buffers);
    second(buffers);
  };
  return backward;
}

}  // namespace tenon::onednn
