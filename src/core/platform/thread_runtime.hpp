#pragma once

#include <omp.h>

// The runtime that Tenon's threads come from, which must be oneDNN's. The pinned oneDNN is bound to
// src/threads. An installed one uses OpenMP, whose entry points are called by name: pragmas would
// bind clang's builds to LLVM's runtime and the dependencies to GNU's.

#if defined(TENON_OWN_THREADS)
#include "threads/entry_points.hpp"
#else
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" void GOMP_parallel(void (*body)(void*), void* data, unsigned threads, unsigned flags);
#endif

namespace tenon {

struct ThreadRuntime {
  void (*parallel)(void (*body)(void*), void* data, unsigned threads, unsigned flags);
  int (*team_size)();
  int (*thread_number)();
  int (*in_parallel)();
  int (*max_threads)();
  void (*set_max_threads)(int threads);
  bool (*start_threads)(int threads);
  bool (*parts_take_turns)();
};

#if defined(TENON_OWN_THREADS)
inline constexpr bool has_own_threads = true;
inline constexpr ThreadRuntime thread_runtime{tenon_GOMP_parallel,       tenon_omp_get_num_threads,
                                              tenon_omp_get_thread_num,  tenon_omp_in_parallel,
                                              tenon_omp_get_max_threads, tenon_omp_set_num_threads,
                                              tenon_start_threads,       tenon_parts_take_turns};
#else
inline constexpr bool has_own_threads = false;
inline constexpr ThreadRuntime thread_runtime{GOMP_parallel,
                                              omp_get_num_threads,
                                              omp_get_thread_num,
                                              omp_in_parallel,
                                              omp_get_max_threads,
                                              omp_set_num_threads,
                                              [](int /*threads*/) { return true; },
                                              [] { return false; }};
#endif

}  // namespace tenon
