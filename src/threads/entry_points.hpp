#pragma once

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
}
// NOLINTEND(readability-identifier-naming)
