#include "core/parallel.hpp"

#include <algorithm>
#include <atomic>
#include <exception>
#include <utility>

#include "core/locks.hpp"
#include "core/sanitizers.hpp"

// Pragmas would bind clang's builds to LLVM's runtime and the dependencies to GNU's. Both runtimes
// offer these entry points, so calling them leaves the process with one pool under any compiler.
// NOLINTBEGIN(readability-identifier-naming,bugprone-reserved-identifier)
extern "C" {
void GOMP_parallel(void (*body)(void*), void* data, unsigned threads, unsigned flags);
void GOMP_barrier();
int omp_get_max_threads();
int omp_get_num_threads();
int omp_get_thread_num();
int omp_in_parallel();
int omp_get_dynamic();
void omp_set_num_threads(int threads);
void omp_set_dynamic(int dynamic);
void __tsan_acquire(void* place);
void __tsan_release(void* place);
}
// NOLINTEND(readability-identifier-naming,bugprone-reserved-identifier)

namespace tenon {
namespace {

// ThreadSanitizer cannot see inside the OpenMP runtime, so it is told where threads meet.
void arrive([[maybe_unused]] void* place) {
  if constexpr (has_thread_sanitizer) __tsan_release(place);
}

void depart([[maybe_unused]] void* place) {
  if constexpr (has_thread_sanitizer) __tsan_acquire(place);
}

struct Region;

/// The innermost `parallel` on this thread, if it has a team. Without one, a barrier would wait for
/// the threads of the user's own region.
thread_local Region* in_team = nullptr;

struct Region {
  FunctionRef<void(int, int)> body;
  std::exception_ptr error = nullptr;
  std::atomic<bool> failed = false;

  void run(int thread, int team) {
    Region* const was_in_team = std::exchange(in_team, team > 1 ? this : nullptr);
    try {
      body(thread, team);
    } catch (...) {
      if (!failed.exchange(true)) error = std::current_exception();
    }
    in_team = was_in_team;
  }
};

}  // namespace

bool in_parallel_region() { return omp_in_parallel() != 0; }

int available_threads() {
  return in_parallel_region() || is_forked_child() ? 1 : omp_get_max_threads();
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
      shared->run(omp_get_thread_num(), omp_get_num_threads());
      arrive(&shared->error);
    };
    arrive(&region);
    GOMP_parallel(run, &region, threads, 0);
    depart(&region.error);
  }
  if (region.error) std::rethrow_exception(region.error);
}

void team_barrier() {
  if (in_team == nullptr) return;
  arrive(&in_team->failed);
  GOMP_barrier();
  depart(&in_team->failed);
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

ThreadGuard::ThreadGuard(int threads)
    : previous_(omp_get_max_threads()), threads_(threads), was_dynamic_(omp_get_dynamic() != 0) {
  if (threads_ != previous_) omp_set_num_threads(threads_);
  if (was_dynamic_) omp_set_dynamic(0);
}

ThreadGuard::~ThreadGuard() {
  if (threads_ != previous_) omp_set_num_threads(previous_);
  if (was_dynamic_) omp_set_dynamic(1);
}

}  // namespace tenon
