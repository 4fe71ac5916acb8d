#include "embedding/host.hpp"

#include <unistd.h>

#include <cstdlib>

namespace tenon::testing {

NDArray Network::input(int64_t height, int64_t width) { return seeded({2, 32, height, width}, 9); }

NDArray Network::operator()(const NDArray& x) const {
  const NDArray y = conv(x, filters, {.padding = {1}});
  const NDArray block = relu(batch_norm(y, channels, channels, channels, channels) + x);
  const NDArray side = conv(block, depthwise, channels, {.padding = {1}, .groups = 32});
  const NDArray pooled = max_pool(concat({block, side}, 1), {.kernel = {2}, .ceil_mode = true});
  const NDArray tokens = gelu(linear(layer_norm(swap_axes(pooled, 1, 3), {}, {}), matrix));
  return softmax(mean(attention(tokens, tokens, tokens), {.axes = {1}}) * 8);
}

Compiled Network::compiled(const CompileOptions& options) const {
  return compile([self = *this](const Arrays& in) { return self(in[0]); }, options);
}

void expect_in_new_process(void (*action)(), const char* variable, const char* value) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  if (variable != nullptr) setenv(variable, value, 1);
  const auto run = [&] {
    alarm(900);
    action();
    // GoogleTest prints nothing in this process, but shows its standard error.
    const ::testing::TestResult& result =
        *::testing::UnitTest::GetInstance()->current_test_info()->result();
    for (int i = 0; i < result.total_part_count(); ++i) std::cerr << result.GetTestPartResult(i);
    std::exit(result.Failed() ? 1 : 0);
  };
  EXPECT_EXIT(run(), ::testing::ExitedWithCode(0), "");
  if (variable != nullptr) unsetenv(variable);
}

bool runs_long_tests() { return std::getenv("TENON_LONG_TESTS") != nullptr; }

}  // namespace tenon::testing
