#include "core/parallel.hpp"

#include <algorithm>
#include <atomic>
#include <exception>

#include "core/errors.hpp"
#include "core/locks.hpp"
#include "core/platform/thread_runtime.hpp"
#include "core/sanitizers.hpp"

// NOLINTBEGIN(readability-identifier-naming,bugprone-reserved-identifier)
extern "C" {
void __tsan_acquire(void* place);
void __tsan_release(void* place);
}
// NOLINTEND(readability-identifier-naming,bugprone-reserved-identifier)

namespace tenon {
namespace {

// ThreadSanitizer cannot see inside the thread runtime, so it is told where threads meet.
void arrive([[maybe_unused]] void* place) {
  if constexpr (has_thread_sanitizer) __tsan_release(place);
}

void depart([[maybe_unused]] void* place) {
  if constexpr (has_thread_sanitizer) __tsan_acquire(place);
}

struct Region {
  FunctionRef<void(int, int)> body;
  std::exception_ptr error = nullptr;
  std::atomic<bool> failed = false;

  void run(int thread, int team) {
    try {
      body(thread, team);
    } catch (...) {
      if (!failed.exchange(true)) error = std::current_exception();
    }
  }
};

}  // namespace

bool in_parallel_region() {
  return thread_runtime.in_parallel() != 0 || (has_own_threads && omp_in_parallel() != 0);
}

int available_threads() {
  return in_parallel_region() || is_forked_child() ? 1 : thread_runtime.max_threads();
}

void parallel(int threads, FunctionRef<void(int thread, int team)> body) {
  Region region{body};
  if (threads > 1) threads = std::min(threads, available_threads());
  if (threads <= 1) {
    region.run(0, 1);
  } else {
    const auto run = [](void* data) {
      auto* const shared = static_cast<Region*>(data);
      depart(shared);
      shared->run(thread_runtime.thread_number(), thread_runtime.team_size());
      arrive(&shared->error);
    };
    arrive(&region);
    thread_runtime.parallel(run, &region, threads, 0);
    depart(&region.error);
  }
  if (region.error) std::rethrow_exception(region.error);
}

void parallel_for(int64_t count, int64_t grain,
                  FunctionRef<void(int64_t begin, int64_t end)> body) {
  if (count <= 0) return;
  const int64_t shares = count / std::max<int64_t>(grain, 1);
  if (shares < 2) return body(0, count);
  parallel(static_cast<int>(std::min<int64_t>(shares, INT32_MAX)), [&](int thread, int team) {
    const Share share = share_of(count, thread, team);
    body(share.begin, share.end);
  });
}

bool bodies_take_turns(int threads) {
  return thread_runtime.parts_take_turns() && thread_runtime.team_size() == threads;
}

void require_threads(int threads) {
  require<OutOfMemory>(thread_runtime.start_threads(threads), "out of memory: cannot start ",
                       threads, " threads");
}

ThreadGuard::ThreadGuard(int threads)
    : previous_(thread_runtime.max_threads()),
      threads_(threads),
      was_dynamic_(!has_own_threads && omp_get_dynamic() != 0) {
  if (threads_ != previous_) thread_runtime.set_max_threads(threads_);
  if (was_dynamic_) omp_set_dynamic(0);
}

ThreadGuard::~ThreadGuard() {
  if (threads_ != previous_) thread_runtime.set_max_threads(previous_);
  if (was_dynamic_) omp_set_dynamic(1);
}

SerialOpenMp::SerialOpenMp() : previous_(omp_get_max_threads()) {
  if (previous_ != 1) omp_set_num_threads(1);
}

SerialOpenMp::~SerialOpenMp() {
  if (previous_ != 1) omp_set_num_threads(previous_);
}

}  // namespace tenon
