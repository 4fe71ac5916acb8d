#pragma once

#include <cstdint>

#include "core/function_ref.hpp"

// Threads come from the runtime that oneDNN uses. An exception in a body reaches the caller once
// all threads are done.

namespace tenon {

/// The threads that the running kernel may use; 1 inside a parallel region.
int available_threads();

/// Whether this thread is inside a parallel region, Tenon's or the user's.
bool in_parallel_region();

/// Runs `body` once for each thread of a team of at most `threads`, which may be smaller. On a busy
/// machine one thread may stand in for others, so no body may wait for another.
void parallel(int threads, FunctionRef<void(int thread, int team)> body);

/// Whether this body is one of `threads` that run one after another, as in a simulation.
bool bodies_take_turns(int threads);

/// Throws unless a team of this size can run all at once, as oneDNN's kernels may need.
void require_threads(int threads);

/// Splits [0, count) into one consecutive range per thread, each of at least `grain` items.
void parallel_for(int64_t count, int64_t grain, FunctionRef<void(int64_t begin, int64_t end)> body);

/// The fewest items worth a thread, when an item costs about as much as adding `cost` floats.
constexpr int64_t grain_for(int64_t cost) {
  constexpr int64_t worth_a_thread = 16384;
  return cost >= worth_a_thread ? 1 : worth_a_thread / (cost > 1 ? cost : 1);
}

/// One thread's part of a range.
struct Share {
  int64_t begin;
  int64_t end;
};

/// The part of [0, count) that falls to `thread` when `team` threads split it evenly.
constexpr Share share_of(int64_t count, int thread, int team) {
  const int64_t each = count / team;
  const int64_t extra = count % team;
  const int64_t begin = thread * each + (thread < extra ? thread : extra);
  return {begin, begin + each + (thread < extra ? 1 : 0)};
}

/// Sets the thread count of Tenon and oneDNN for as long as it lives.
class ThreadGuard {
 public:
  explicit ThreadGuard(int threads);
  ThreadGuard(const ThreadGuard&) = delete;
  ThreadGuard& operator=(const ThreadGuard&) = delete;
  ~ThreadGuard();

 private:
  int previous_;
  int threads_;
  bool was_dynamic_;
};

/// Keeps a library that uses OpenMP, such as the BLAS, to this thread for as long as it lives.
class SerialOpenMp {
 public:
  SerialOpenMp();
  SerialOpenMp(const SerialOpenMp&) = delete;
  SerialOpenMp& operator=(const SerialOpenMp&) = delete;
  ~SerialOpenMp();

 private:
  int previous_;
};

}  // namespace tenon
