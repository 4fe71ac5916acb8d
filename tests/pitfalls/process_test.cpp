// Threads, forks and long runs.

#include <sys/wait.h>
#include <unistd.h>
#include <cfenv>
#include <fstream>
#include <latch>
#include <thread>

#include "../../src/core/sanitizers.hpp"
#include "support/observers.hpp"
#include "support/support.hpp"
#include "tenon/tenon.hpp"

namespace tenon::testing {
namespace {

constexpr int64_t mebibyte = 1 << 20;

int64_t resident_bytes() {
  int64_t total = 0;
  int64_t resident = 0;
  std::ifstream("/proc/self/statm") >> total >> resident;
  return is_sanitized ? 0 : resident * getpagesize();
}

/// A convolution that is worth several threads.
struct ProcessLayer {
  NDArray run() const { return conv(x, weight, {.padding = {1}}); }

  NDArray x = seeded({2, 32, 14, 14}, 1);
  NDArray weight = seeded({32, 32, 3, 3}, 2);
};

TEST(Process, MemoryLevelsOffOverThousandsOfSizes) {
  constexpr size_t bound = 4 * mebibyte;
  const FreshCache cache({.bytes = bound, .onednn_entries = 32});
  const NDArray weight = seeded({8, 8, 1}, 1);
  const NDArray line = zeros({8 * 3000});
  for (const Backend backend : fast_backends()) {
    const Scope scope({.backend = backend, .threads = 1});
    int64_t at_the_bound = 0;
    for (int64_t size = 1; size <= 3000; ++size) {
      conv(reshape(slice(line, 0, 0, 8 * size), {1, 8, size}), weight);
      ASSERT_LE(cache_stats().bytes, bound);
      if (size == 1500) at_the_bound = resident_bytes();
    }
    EXPECT_LT(resident_bytes() - at_the_bound, 16 * mebibyte) << to_string(backend);
  }
  EXPECT_GT(cache_stats().evictions, 0U);
}

TEST(Process, ShortLivedThreadsLeaveNothingBehind) {
  const ProcessLayer layer;
  for (const Backend backend : fast_backends()) {
    const auto run_threads = [&](int count) {
      for (int i = 0; i < count; ++i) {
        std::thread([&] {
          const Scope scope({.backend = backend, .threads = 1});
          layer.run();
        }).join();
      }
    };
    run_threads(20);
    const size_t live = memory_stats().live_bytes;
    const size_t entries = cache_stats().entries;
    const int64_t resident = resident_bytes();
    run_threads(500);
    EXPECT_EQ(memory_stats().live_bytes, live);
    EXPECT_EQ(cache_stats().entries, entries);
    EXPECT_LT(resident_bytes() - resident, 4 * mebibyte) << to_string(backend);
  }
}

TEST(Process, ThreadsShareWeightsOnAColdCache) {
  for (const Backend backend : fast_backends()) {
    const Settings settings{.backend = backend, .threads = 1};
    const Scope scope(settings);
    const NDArray expected = ProcessLayer().run();
    for (int round = 0; round < 5; ++round) {
      const ProcessLayer layer;
      clear_cache();
      std::latch start(4);
      std::vector<std::jthread> threads;
      threads.reserve(4);
      for (int thread = 0; thread < 4; ++thread) {
        threads.emplace_back([&, thread] {
          const Scope own(settings);
          start.arrive_and_wait();
          for (int turn = 0; turn < 4; ++turn) {
            EXPECT_TRUE(same(layer.run(), expected));
            if (thread == round) clear_cache();
          }
        });
      }
    }
  }
}

TEST(Process, TakingAPointerDoesNotDisturbAReader) {
  const NDArray plain = seeded({2, 32, 14, 14}, 1);
  const NDArray expected = relu(plain);
  for (int round = 0; round < 50; ++round) {
    const NDArray x = arranged(plain, Arrangement::blocked_16);
    const std::jthread other([&] { EXPECT_EQ(x.data<float>()[1], plain.data<float>()[1]); });
    ASSERT_TRUE(same(relu(x), expected));
  }
}

TEST(Process, AKernelMovesBetweenThreadsAndThreadCounts) {
  const ProcessLayer layer;
  for (const Backend backend : fast_backends()) {
    const Scope scope({.backend = backend, .threads = 2});
    const NDArray expected = layer.run();
    for (const int threads : {2, 1, 5, 2}) {
      std::thread([&] {
        const Scope own({.backend = backend, .threads = threads});
        const NDArray y = layer.run();
        EXPECT_TRUE(threads != 2 || last_call().cache_hit);
        EXPECT_TRUE(near(y, expected)) << threads << " threads";
      }).join();
    }
  }
}

TEST(Process, AForkedChildComputesAndDoesNotHang) {
  const ProcessLayer layer;
  const NDArray matrix = seeded({200, 200}, 3);
  const Scope scope({.threads = 2});
  on_each_backend([&] {
    const NDArray expected = layer.run();
    const NDArray product = matmul(matrix, matrix);
    const pid_t child = fork();
    ASSERT_GE(child, 0);
    if (child == 0) {
      alarm(120);
      _exit(near(layer.run(), expected) && near(matmul(matrix, matrix), product) ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
  });
}

TEST(Process, DenormalsAreFlushedOnEveryWorkerOnlyOnRequest) {
  const NDArray x = full({4, 32, 16, 16}, 1e30);
  const NDArray weight = full({32, 32, 1, 1}, 1e-40);
  const Shape shape = x.shape();
  for (const Backend backend : fast_backends()) {
    for (const bool flush : {false, true, false}) {
      const Scope scope(
          {.backend = backend, .threads = 2, .check = false, .flush_denormals = flush});
      std::fesetround(FE_UPWARD);
      const NDArray y = conv(x, weight);
      EXPECT_EQ(std::fegetround(), FE_UPWARD);
      std::fesetround(FE_TONEAREST);
      EXPECT_TRUE(holds(y, values_of(full(shape, flush ? 0 : 32e-10)), 1e-12))
          << to_string(backend) << ", flush " << flush;
      const volatile float tiny = 1e-40F;
      EXPECT_GT(tiny * 1e30F, 0) << "the caller's mode was not restored";
    }
  }
}

}  // namespace
}  // namespace tenon::testing
