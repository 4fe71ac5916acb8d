#pragma once

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <climits>
#include <cstdint>
#include <ctime>

// The ways in which one thread waits for another. Times are in nanoseconds.

namespace tenon::threads {

using Word = std::atomic<uint32_t>;

inline int64_t now(clockid_t clock = CLOCK_MONOTONIC) {
  timespec time{};
  clock_gettime(clock, &time);
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

/// Sleeps unless the word has left `value`. It may return early.
inline void sleep_while(Word& word, uint32_t value) {
  syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, value, nullptr, nullptr, 0);
}

inline void wake_all(Word& word) {
  syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, INT_MAX, nullptr, nullptr, 0);
}

inline void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#else
  asm volatile("isb");
#endif
}

/// Keeps the CPU until `is_done` holds or the time is up, and tells whether it holds.
template <class Predicate>
bool spin(int64_t duration, const Predicate& is_done) {
  constexpr int looks_per_clock_reading = 16;
  for (int64_t end = 0;;) {
    for (int look = 0; look < looks_per_clock_reading; ++look) {
      if (is_done()) return true;
      relax();
    }
    const int64_t time = now();
    if (end == 0) end = time + duration;
    if (time >= end) return is_done();
  }
}

}  // namespace tenon::threads
