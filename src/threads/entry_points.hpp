#pragma once

#include <cstdint>

// What libtenon-threads.so exports: the part of GNU OpenMP's interface that oneDNN uses, each name
// with a prefix. The private copy of oneDNN has its imports renamed to these.

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
void tenon_GOMP_parallel(void (*body)(void*), void* data, unsigned threads, unsigned flags);
void tenon_GOMP_barrier();
int tenon_omp_get_max_threads();
int tenon_omp_get_num_threads();
int tenon_omp_get_thread_num();
int tenon_omp_in_parallel();
void tenon_omp_set_num_threads(int threads);

/// Starts the threads for a team of this size, and tells whether the system gave them all. Without
/// them a region still runs, unless its parts wait for each other.
bool tenon_start_threads(int threads);

/// Whether the running part belongs to a region whose parts run one after another on this thread.
bool tenon_parts_take_turns();

/// For the simulation of larger machines. Until the next call, this thread runs the parts of each
/// region in turn, so none may wait for another. It writes each part's index, start and end in
/// nanoseconds to `log`, which has room for `capacity` parts. A null log ends the rehearsal. Gives
/// the number of parts since the previous call.
int64_t tenon_rehearse(int64_t (*log)[3], int64_t capacity);
}
// NOLINTEND(readability-identifier-naming)
