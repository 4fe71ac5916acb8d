// Each allocation of a job fails in turn: the job throws or copes, leaks nothing, and works again.

#include <atomic>
#include <cstdlib>
#include <new>

#include "core/buffer.hpp"
#include "embedding/host.hpp"

namespace {

constinit std::atomic<int64_t> until_new_fails = -1;
constinit std::atomic<int64_t> live_objects = 0;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming,bugprone-reserved-identifier)
extern "C" void __lsan_disable();
extern "C" void __lsan_enable();
// NOLINTEND(readability-identifier-naming,bugprone-reserved-identifier)

void* operator new(size_t bytes) {
  const bool fails =
      until_new_fails.load(std::memory_order_relaxed) >= 0 && until_new_fails.fetch_sub(1) == 0;
  void* const memory = fails ? nullptr : std::malloc(bytes > 0 ? bytes : 1);
  if (memory == nullptr) throw std::bad_alloc();
  live_objects.fetch_add(1, std::memory_order_relaxed);
  return memory;
}

void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  try {
    return operator new(bytes);
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
}

void operator delete(void* memory) noexcept {
  if (memory != nullptr) live_objects.fetch_sub(1, std::memory_order_relaxed);
  std::free(memory);
}

void operator delete(void* memory, size_t /*bytes*/) noexcept { operator delete(memory); }

namespace tenon::testing {
namespace {

using Job = std::function<NDArray()>;

/// Gives the job's result, or nothing if it reported a lack of memory.
NDArray attempt(const Job& job) {
  try {
    return job();
  } catch (const OutOfMemory&) {
    return {};
  } catch (const std::bad_alloc&) {
    return {};
  }
}

/// Lets go of all that Tenon may keep, the plan behind `last_call` included.
void settle() {
  relu(ones({1}));
  release_memory();
}

/// Eager, compiled and training runs of one network, each from a cold start.
std::vector<Job> jobs(const Network& network, const NDArray& x) {
  const auto fresh = [=] {
    return Network{network.filters.copy(), network.depthwise.copy(), network.channels.copy(),
                   network.matrix.copy()};
  };
  return {[=] { return fresh()(x); }, [=] { return fresh().compiled()({x})[0]; },
          [=] {
            Network trained = fresh();
            trained.filters.set_requires_grad(true);
            return grad(max(trained(x)), {trained.filters})[0];
          }};
}

/// `run_failing(n, result)` runs the job with allocation `n` failing, and says if it got that far.
void fail_each(const Job& job, int64_t step,
               const std::function<bool(int64_t, NDArray&)>& run_failing) {
  const NDArray expected = job();
  settle();
  const size_t bytes = memory_stats().live_bytes;
  const int64_t objects = live_objects;
  int64_t allowed = 0;
  for (;; allowed += step) {
    NDArray result;
    if (!run_failing(allowed, result)) break;
    // What the failure left in the caches must serve the next call.
    if (!result.defined()) result = job();
    ASSERT_TRUE(near(result, expected)) << "after " << allowed << " allocations";
    result = {};
    settle();
    ASSERT_EQ(memory_stats().live_bytes, bytes) << "after " << allowed << " allocations";
    // oneDNN loses the parts of a primitive that it could not finish.
    if (current_settings().backend == Backend::onednn) continue;
    ASSERT_LE(live_objects, objects) << "after " << allowed << " allocations";
  }
  EXPECT_GT(allowed, 0);
}

TEST(FailedAllocation, OfAnyBuffer) {
  for (const Backend backend : fast_backends()) {
    const Scope scope({.backend = backend, .threads = 2});
    for (const Job& job : jobs({}, Network::input(6, 6))) {
      fail_each(job, runs_long_tests() ? 1 : 3, [&](int64_t allowed, NDArray& result) {
        fail_allocation_after(allowed);
        result = attempt(job);
        fail_allocation_after(-1);
        return !result.defined();
      });
    }
  }
}

void fail_each_object(const Job& job, int64_t step) {
  fail_each(job, step, [&](int64_t allowed, NDArray& result) {
    until_new_fails = allowed;
    result = attempt(job);
    return until_new_fails.exchange(-1) < 0;
  });
}

TEST(FailedAllocation, OfAnyObject) {
  const Scope scope({.backend = Backend::native, .threads = 2});
  for (const Job& job : jobs({}, Network::input(6, 6))) {
    fail_each_object(job, runs_long_tests() ? 1 : 13);
  }
}

// Not all of oneDNN survives this: its parallel regions and its half-built batch norm do not.
TEST(FailedAllocation, InsideOneDnnLeavesItsCacheUsable) {
  const Scope scope({.backend = Backend::onednn, .threads = 1});
  const NDArray x = Network::input(6, 6);
  const NDArray filters = Network().filters;
  // What oneDNN loses here is not for LeakSanitizer to report.
  if constexpr (has_address_sanitizer) __lsan_disable();
  fail_each_object([&] { return conv(x, filters.copy()); }, runs_long_tests() ? 1 : 29);
  if constexpr (has_address_sanitizer) __lsan_enable();
}

TEST(FailedAllocation, CannotHappenInADestructor) {
  expect_in_new_process([] {
    std::optional never_run = compile([](const Arrays& in) { return in[0]; });
    until_new_fails = 0;
    never_run.reset();
    const int64_t left = until_new_fails.exchange(-1);
    EXPECT_EQ(left, 0);
  });
}

}  // namespace
}  // namespace tenon::testing
