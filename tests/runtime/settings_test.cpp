#include <cstdio>
#include <cstdlib>
#include <thread>

#include "support/observers.hpp"
#include "support/support.hpp"
#include "tenon/tenon.hpp"

namespace tenon::testing {
namespace {

/// A call that only the reference can take.
NDArray fall_to_reference(int64_t size) {
  return max_pool(seeded({1, 4, size}, 1, DType::i32), {.kernel = {1}, .padding = {1}});
}

TEST(Settings, ScopesNestAndBelongToTheirThread) {
  const int threads = num_threads();
  {
    const Scope outer({.backend = Backend::native, .threads = 5});
    {
      const Scope inner({.threads = 3});
      EXPECT_TRUE(current_settings().backend == Backend::native);
      EXPECT_EQ(num_threads(), 3);
      std::thread([&] { EXPECT_EQ(num_threads(), threads); }).join();
    }
    EXPECT_EQ(num_threads(), 5);
  }
  EXPECT_EQ(num_threads(), threads);
}

TEST(Settings, ProcessDefaultsReachEveryThreadAndYieldToScopes) {
  const int threads = num_threads();
  set_num_threads(7);
  std::thread([] { EXPECT_EQ(num_threads(), 7); }).join();
  {
    const Scope scope({.threads = 2});
    EXPECT_EQ(num_threads(), 2);
  }
  EXPECT_TRUE(throws([] { set_num_threads(-1); }, "threads", "-1"));
  EXPECT_TRUE(throws([] { parse_backend("gpu"); }, "gpu"));
  EXPECT_EQ(num_threads(), 7);
  set_num_threads(0);
  EXPECT_EQ(num_threads(), threads);
}

TEST(Settings, EachSetterChangesItsOwnField) {
  const Settings before = current_settings();
  set_backend(Backend::native);
  set_check(true);
  set_strict(true);
  set_log(Log::fallback);
  const Settings after = current_settings();
  configure({before.backend, {}, before.check, before.strict, before.log});
  EXPECT_TRUE(after.backend == Backend::native && after.log == Log::fallback);
  EXPECT_TRUE(after.check == true && after.strict == true);
  EXPECT_TRUE(after.threads == before.threads && after.winograd == before.winograd);
}

TEST(Settings, TheNamedBackendRuns) {
  const NDArray x = seeded({1, 16, 8, 8}, 1);
  on_each_backend([&](Backend backend) {
    conv(x, seeded({16, 16, 3, 3}, 2));
    EXPECT_TRUE(last_call().backend == backend) << to_string(last_call());
  });
}

TEST(Settings, StrictModeRefusesTheReferenceUnlessItWasAskedFor) {
  const Scope automatic({.backend = Backend::automatic});
  fall_to_reference(5);
  const Scope strict({.strict = true});
  EXPECT_THROW(fall_to_reference(5), Unsupported);
  EXPECT_TRUE(throws([] { fall_to_reference(6); }, "max_pool", "i32"));
  EXPECT_NO_THROW(relu(ones({5})));
  EXPECT_NO_THROW(relu(ones({0})));
  const Scope reference({.backend = Backend::reference});
  EXPECT_NO_THROW(fall_to_reference(5));
}

TEST(Log, ReportsFallbacksOrEveryCall) {
  CapturedLog log;
  const NDArray x = ones({5});
  const Scope quiet({.backend = Backend::native, .log = Log::warnings});
  relu(x);
  fall_to_reference(7);
  EXPECT_EQ(log.take(), "");

  const Scope fallback({.log = Log::fallback});
  relu(x);
  EXPECT_EQ(log.take(), "");
  fall_to_reference(8);
  EXPECT_TRUE(mentions(log.take(), "max_pool"));

  const Scope dispatch({.log = Log::dispatch});
  relu(x);
  const std::string line = log.take();
  EXPECT_TRUE(mentions(line, "relu") && mentions(line, "f32[5]") && mentions(line, "native"))
      << line;
}

/// Runs statements in a new process, which reads the variables afresh and remembers no warning.
class NewProcess : public ::testing::Test {
 protected:
  void SetUp() override { GTEST_FLAG_SET(death_test_style, "threadsafe"); }

  /// Expects `action` to give true, and standard error, with any tenon::Error, to match `pattern`.
  static void expect(const char* variable, const char* value, bool (*action)(),
                     const char* pattern = "") {
    const auto run = [&] {
      setenv(variable, value, 1);
      try {
        std::_Exit(action() ? 0 : 1);
      } catch (const Error& error) {
        std::fprintf(stderr, "thrown: %s\n", error.what());
        std::_Exit(*pattern != '\0' ? 0 : 1);
      }
    };
    EXPECT_EXIT(run(), ::testing::ExitedWithCode(0), pattern) << variable << '=' << value;
  }

  static bool run_one() { return relu(ones({5})).defined(); }
};

TEST_F(NewProcess, ReadsTheFourVariables) {
  expect("TENON_BACKEND", "reference",
         [] { return run_one() && last_call().backend == Backend::reference; });
  expect("TENON_CHECK", "1", [] { return current_settings().check == true; });
  expect("TENON_LOG", "dispatch", run_one, "tenon: .*relu");
  expect(
      "TENON_LOG", "fallback", [] { return fall_to_reference(3).defined(); },
      "max_pool.*reference");
  expect("TENON_CACHE_BYTES", "0",
         [] { return run_one() && run_one() && cache_stats().hits == 0; });
  expect("TENON_CACHE_BYTES", "123456", [] { return cache_limits().bytes == 123456U; });
}

TEST_F(NewProcess, RefusesAVariableThatMakesNoSense) {
  expect("TENON_BACKEND", "gpu", run_one, "thrown: .*TENON_BACKEND.*gpu");
  expect("TENON_CHECK", "maybe", run_one, "thrown: .*TENON_CHECK.*maybe");
  expect("TENON_LOG", "loud", run_one, "thrown: .*TENON_LOG.*loud");
  expect("TENON_CACHE_BYTES", "-5", run_one, "thrown: .*TENON_CACHE_BYTES.*-5");
}

TEST_F(NewProcess, WarnsOnceOfTheReferenceOnALargeArray) {
  expect("TENON_BACKEND", "auto", [] {
    CapturedLog log;
    fall_to_reference(100'000);
    const bool warned = mentions(log.take(), "warning");
    fall_to_reference(100'000);
    return warned && log.take().empty();
  });
}

}  // namespace
}  // namespace tenon::testing
