#pragma once

#include <algorithm>

#include "core/parallel.hpp"
#include "runtime/dispatch/kernel.hpp"

namespace tenon::native {

/// What reading and writing one element costs, in multiply-adds.
inline constexpr double per_element = 4;

/// The threads worth waking for this much work.
inline int threads_for(const Call& call, double multiply_adds) {
  constexpr double worth_a_thread = per_element * grain_for(1);
  if (call.all_threads) return call.settings.threads;
  return static_cast<int>(
      std::clamp<double>(multiply_adds / worth_a_thread, 1, call.settings.threads));
}

/// Runs `body` once for each of `parts`, on as many threads as there are to be had. Work that is
/// split this way rounds alike however small the team is.
inline void for_each_part(int parts, FunctionRef<void(int part)> body) {
  parallel(parts, [&](int thread, int team) {
    for (int part = thread; part < parts; part += team) body(part);
  });
}

/// Splits [0, count) among at most `threads` threads, whose numbers can pick their scratch.
inline void share_out(int threads, int64_t count, FunctionRef<void(int thread, Share share)> body) {
  if (threads == 1 || count == 1) return body(0, {0, count});
  for_each_part(threads, [&](int part) { body(part, share_of(count, part, threads)); });
}

}  // namespace tenon::native
