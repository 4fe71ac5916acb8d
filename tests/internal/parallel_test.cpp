#include <algorithm>

#include "backends/native/team/tasks.hpp"
#include "core/parallel.hpp"
#include "core/platform/thread_runtime.hpp"
#include "support/support.hpp"
#include "tenon/tenon.hpp"

namespace tenon::testing {
namespace {

TEST(Parallel, CoversEachItemOnce) {
  const ThreadGuard threads(3);
  for (const int64_t count : {0, 1, 2, 3, 17, 1000}) {
    std::vector<int> visits(count);
    parallel_for(count, 1, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) ++visits[i];
    });
    EXPECT_EQ(std::ranges::count(visits, 1), count);
  }
}

#if defined(TENON_OWN_THREADS)
TEST(Parallel, InARehearsalEachPartKeepsToItsShareOfTasks) {
  const auto takers = [](int lanes, int threads) {
    const ThreadGuard guard(threads);
    std::vector<int> taken(6, -1);
    native::Tasks tasks(6, lanes);
    parallel(lanes, [&](int thread, int /*team*/) {
      while (const std::optional<int64_t> task = tasks.next(thread)) taken[*task] = thread;
    });
    return taken;
  };
  int64_t log[4][3] = {};
  tenon_rehearse(log, std::ssize(log));
  EXPECT_EQ(takers(3, 3), (std::vector{0, 0, 1, 1, 2, 2}));
  EXPECT_EQ(std::ranges::count(takers(3, 2), -1), 0) << "a smaller team still does them all";
  EXPECT_EQ(tenon_rehearse(nullptr, 0), 5);
  EXPECT_EQ((std::vector{log[0][0], log[1][0], log[2][0], log[3][0]}),
            (std::vector<int64_t>{0, 1, 2, 0}));
  EXPECT_TRUE(log[0][1] <= log[0][2] && log[0][2] <= log[1][1]);
}
#endif

TEST(Parallel, CarriesAWorkersExceptionToTheCaller) {
  const ThreadGuard threads(2);
  const auto last_fails = [](int thread, int team) {
    if (thread == team - 1) throw Error("from a worker");
  };
  EXPECT_TRUE(throws([&] { parallel(2, last_fails); }, "from a worker"));
}

TEST(Parallel, CallsLeaveTheHostsThreadCountAlone) {
  const ThreadGuard host(5);
  const Scope scope({.threads = 2});
  on_each_backend([] { conv(ones({1, 16, 20, 20}), ones({16, 16, 3, 3})); });
  EXPECT_EQ(available_threads(), 5);
}

TEST(Parallel, OperatorsRunInsideTheHostsOwnRegion) {
  const NDArray x = seeded({2, 16, 20, 20}, 1);
  const NDArray weight = seeded({16, 16, 3, 3}, 2);
  const ThreadGuard host(2);
  on_each_backend([&](Backend backend) {
    const NDArray expected = conv(x, weight);
    parallel(2, [&](int /*thread*/, int /*team*/) {
      const Scope scope({.backend = backend});
      EXPECT_TRUE(near(conv(x, weight), expected));
    });
  });
}

}  // namespace
}  // namespace tenon::testing
