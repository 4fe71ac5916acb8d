// Tenon in a process that has its own threads, limits and memory.

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <mutex>
#include <thread>

#include "core/parallel.hpp"
#include "core/platform/thread_runtime.hpp"
#include "embedding/host.hpp"

// NOLINTNEXTLINE(readability-identifier-naming,readability-redundant-declaration)
extern "C" void GOMP_parallel(void (*body)(void*), void* data, unsigned threads, unsigned flags);

namespace tenon::testing {
namespace {

void pin_to_one_cpu() {
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  ASSERT_EQ(sched_setaffinity(0, sizeof(one), &one), 0);
}

int64_t count_threads() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
}

void leave_address_space(int64_t bytes) {
  int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  rlimit limit{};
  getrlimit(RLIMIT_AS, &limit);
  limit.rlim_cur = bytes < 0 ? limit.rlim_max : pages * getpagesize() + bytes;
  ASSERT_EQ(setrlimit(RLIMIT_AS, &limit), 0);
}

TEST(Guest, ACallerPinnedToOneCpuUsesOneThread) {
  expect_in_new_process([] {
    unsetenv("OMP_NUM_THREADS");
    const int unpinned = num_threads();
    std::thread([] {
      pin_to_one_cpu();
      const int64_t before = count_threads();
      Network()(Network::input());
      EXPECT_EQ(count_threads(), before);
      EXPECT_EQ(num_threads(), 1);
    }).join();
    EXPECT_EQ(num_threads(), unpinned);
    pin_to_one_cpu();
    EXPECT_EQ(num_threads(), 1);
  });
}

TEST(Guest, TheBitsAreTheSameWhenOneCpuMustRunAllThreads) {
  const Network network;
  const NDArray x = Network::input(28, 28);
  on_each_backend([&](Backend backend) {
    const Settings settings{.backend = backend, .threads = 4};
    const auto answers = [&] {
      const Scope scope(settings);
      NDArray input = x.copy().set_requires_grad();
      return Arrays{network.compiled()({x})[0], grad(sum(network(input)), {input})[0]};
    };
    const Arrays expected = answers();
    std::thread([&] {
      pin_to_one_cpu();
      const Arrays actual = answers();
      EXPECT_TRUE(same(actual[0], expected[0]));
      EXPECT_TRUE(same(actual[1], expected[1]));
    }).join();
  });
}

TEST(Guest, ACallInsideAnOpenMpRegionUsesOneThread) {
  const Scope scope({.threads = 2});
  std::atomic<int> total = 0;
  GOMP_parallel([](void* sum) { *static_cast<std::atomic<int>*>(sum) += num_threads(); }, &total, 2,
                0);
  EXPECT_EQ(total, 2);
}

TEST(Guest, SmallCallsStartNoThreads) {
  std::thread([] {
    const int64_t before = count_threads();
    const Scope scope({.threads = 8});
    on_each_backend([] { softmax(matmul(ones({2, 2}), ones({2, 2}))); });
    EXPECT_LE(count_threads(), before);
  }).join();
}

TEST(Guest, WorkersEndWithTheThreadThatTheyServe) {
  const auto work = [] {
    const Scope scope({.threads = 3});
    Network()(Network::input());
  };
  std::thread(work).join();
  const int64_t before = count_threads();
  for (int i = 0; i < 8; ++i) std::thread(work).join();
  // The system may list the latest ones for a moment longer.
  EXPECT_LE(count_threads(), before + 3);
}

#if defined(TENON_OWN_THREADS)
TEST(Guest, PartsThatMeetAtABarrierGetThreadsOfTheirOwn) {
  std::thread([] {
    pin_to_one_cpu();
    constexpr int parts = 5;
    const ThreadGuard threads(parts);
    std::atomic<int> arrived = 0;
    parallel(parts, [&](int /*thread*/, int /*team*/) {
      for (int round = 1; round <= 20; ++round) {
        ++arrived;
        tenon_GOMP_barrier();
        EXPECT_EQ(arrived, round * parts);
        tenon_GOMP_barrier();
      }
    });
  }).join();
}
#endif

class Cramped : public ::testing::Test {
 protected:
  void SetUp() override {
    if (has_address_sanitizer || has_thread_sanitizer)
      GTEST_SKIP() << "a sanitizer needs its address space";
  }
};

TEST_F(Cramped, AProductInF64GivesItsResult) {
  expect_in_new_process([] {
    const NDArray a = ones({300, 300}, DType::f64);
    const NDArray expected = full({300, 300}, 300, DType::f64);
    for (const int64_t room : {60, 200, -1}) {
      leave_address_space(room * mebibyte);
      EXPECT_TRUE(same(matmul(a, a), expected));
    }
  });
}

#if defined(TENON_OWN_THREADS)
TEST_F(Cramped, ARefusedThreadDoesNotEndTheProcess) {
  expect_in_new_process([] {
    set_num_threads(1);
    const NDArray x = seeded({1, 32, 28, 28}, 1);
    const NDArray weight = seeded({32, 32, 3, 3}, 2);
    const NDArray expected = conv(x, weight);
    // No room for the stacks of so many.
    set_num_threads(64);
    leave_address_space(60 * mebibyte);
    for (const Backend backend : {Backend::native, Backend::onednn}) {
      const Scope scope({.backend = backend});
      try {
        EXPECT_TRUE(near(conv(x, weight), expected));
      } catch (const OutOfMemory& error) {
        EXPECT_EQ(backend, Backend::onednn) << error.what();
      }
    }
  });
}
#endif

/// Serves Tenon for as long as it lives, and checks what comes back.
class Ledger {
 public:
  explicit Ledger(size_t budget = SIZE_MAX) : budget_(budget) {
    set_allocator({.allocate = [this](size_t bytes, size_t align) { return lend(bytes, align); },
                   .deallocate = [this](void* data, size_t bytes, size_t) { take(data, bytes); }});
  }
  Ledger(const Ledger&) = delete;
  Ledger& operator=(const Ledger&) = delete;
  ~Ledger() {
    set_allocator({});
    EXPECT_EQ(bytes(), 0);
  }

  size_t bytes() const { return bytes_; }
  bool holds(const void* data) const { return blocks_.contains(const_cast<void*>(data)); }

 private:
  void* lend(size_t bytes, size_t alignment) {
    const std::lock_guard lock(mutex_);
    void* data = nullptr;
    if (bytes > budget_ - bytes_ || posix_memalign(&data, alignment, bytes) != 0) return nullptr;
    bytes_ += blocks_[data] = bytes;
    return data;
  }

  void take(void* data, size_t bytes) {
    const std::lock_guard lock(mutex_);
    EXPECT_EQ(blocks_[data], bytes);
    blocks_.erase(data);
    bytes_ -= bytes;
    std::free(data);
  }

  size_t budget_;
  size_t bytes_ = 0;
  std::map<void*, size_t> blocks_;
  std::mutex mutex_;
};

TEST(Allocator, ServesArraysPackedWeightsAndArenas) {
  const NDArray earlier = Network().compiled()({Network::input()})[0];
  release_memory();
  const size_t before = memory_stats().live_bytes;
  const Ledger ledger;
  const Network network;
  const Compiled function = network.compiled();
  const NDArray x = Network::input();
  const NDArray y = function({x})[0];
  EXPECT_TRUE(same(y, earlier));
  EXPECT_TRUE(ledger.holds(y.data<float>()));
  EXPECT_GT(ledger.bytes(), function.prepare({x}).arena_bytes + memory_stats().packed_bytes);
  EXPECT_EQ(ledger.bytes(), memory_stats().live_bytes - before);
  EXPECT_EQ(memory_stats().pooled_bytes, 0);
}

TEST(Allocator, MemoryGoesBackToWhereItCameFrom) {
  NDArray pooled = ones({1000, 100});
  const Ledger ledger;
  NDArray lent = ones({1000, 100});
  pooled = {};
  set_allocator({});
  EXPECT_FALSE(ledger.holds(ones({1000, 100}).data<float>()));
  EXPECT_EQ(ledger.bytes(), 400000);
  lent = {};
}

TEST(Allocator, ARefusalIsOutOfMemory) {
  const Ledger ledger(mebibyte);
  EXPECT_THROW(ones({mebibyte}), OutOfMemory);
  EXPECT_TRUE(holds(ones({2}) + 1, {2, 2}));
  EXPECT_EQ(zeros({0}).size(), 0);
}

TEST(Allocator, MustBeWholeAndAlign) {
  alignas(64) static std::byte room[256];
  const auto misaligned = [](size_t, size_t) -> void* { return room + 4; };
  EXPECT_TRUE(throws([&] { set_allocator({.allocate = misaligned}); }, "both"));
  set_allocator({misaligned, [](void*, size_t, size_t) {}});
  EXPECT_TRUE(throws([] { ones({2}); }, "not aligned"));
  set_allocator({});
}

}  // namespace
}  // namespace tenon::testing
