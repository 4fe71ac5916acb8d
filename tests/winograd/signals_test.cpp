#include <gtest/gtest.h>

#include <cmath>

#include "support/support.hpp"
#include "tenon/tenon.hpp"
#include "winograd/layer.hpp"

namespace tenon::testing {
namespace {

constexpr double signal_tolerance = 1e-5;

Verdict ran_on_signals() { return mentions(last_call().implementation, "winograd_1d"); }

TEST(WinogradOnSignals, MatchesTheReferenceForAnyKernelDilationAndPadding) {
  struct Case {
    Shape x;
    int64_t filters, kernel, dilation, padding, padding_end;
  };
  const std::vector<Case> cases = {
      {{1, 48, 512}, 16, 3, 1, 1, 1},    {{2, 49, 551}, 33, 3, 5, 0, 0},
      {{1, 37, 700}, 17, 4, 1, 3, 0},    {{3, 31, 570}, 65, 5, 2, 9, 14},
      {{1, 64, 601}, 70, 7, 3, 9, 9},    {{1, 16, 550}, 16, 9, 1, 0, 8},
      {{1, 17, 999}, 31, 11, 5, 25, 25}, {{1, 16, 600}, 20, 31, 1, 15, 15}};
  for (const Case& each : cases) {
    SCOPED_TRACE(to_string(each.x));
    const NDArray x = seeded(each.x, 1);
    const NDArray weight = seeded({each.filters, each.x[1], each.kernel}, 2, DType::f32, -0.2, 0.2);
    const NDArray bias = seeded({each.filters}, 3);
    const ConvOptions options{
        .padding = {each.padding}, .padding_end = {each.padding_end}, .dilation = {each.dilation}};
    const NDArray expected = on_reference([&] { return conv(x, weight, bias, options); });
    for (const int threads : {1, 3, 16}) {
      const Scope scope({.threads = threads, .check = threads == 1});
      const NDArray y = conv(x, weight, bias, options);
      EXPECT_TRUE(ran_on_signals());
      EXPECT_TRUE(near(y, expected, signal_tolerance));
      const Compiled fused = compile(
          [&](const Arrays& in) { return tanh(conv(in[0], weight, bias, options) + in[1]); });
      EXPECT_TRUE(near(fused({x, expected})[0], tanh(expected * 2), 10 * signal_tolerance));
    }
  }
}

TEST(WinogradOnSignals, TakesShortSignalsOnlyInAProgram) {
  const NDArray weight = seeded({70, 48, 7}, 2);
  const NDArray x = seeded({1, 48, 134}, 1);
  const NDArray expected = conv(x, weight);
  EXPECT_FALSE(ran_on_signals());
  const Profiler profiler;
  const NDArray y = compile([&](const Arrays& in) { return conv(in[0], weight); })({x})[0];
  EXPECT_TRUE(mentions(profiler.table(), "winograd_1d"));
  EXPECT_TRUE(near(y, expected, signal_tolerance));
}

TEST(WinogradOnSignals, TakesEveryLayout) {
  expect_in_every_layout(seeded({2, 40, 540}, 1), seeded({24, 40, 5}, 2), "winograd_1d",
                         signal_tolerance);
}

TEST(WinogradOnSignals, LeavesUnsuitedValuesToADirectKernel) {
  const NDArray weight = seeded({24, 40, 5}, 2);
  for (const double value : {1e12, double{NAN}, HUGE_VAL}) {
    const NDArray x = seeded({1, 40, 540}, 1);
    slice(x, 2, 0, 1).fill(value);
    const NDArray y = conv(x, weight);
    EXPECT_FALSE(ran_on_signals());
    const NDArray expected = on_reference([&] { return conv(x, weight); });
    EXPECT_TRUE(near(slice(y, 2, 1, 536), slice(expected, 2, 1, 536)));
  }
  const NDArray x = seeded({1, 40, 540}, 1);
  conv(x, abs(weight));
  EXPECT_FALSE(ran_on_signals());
  const Scope direct({.winograd = false});
  conv(x, weight);
  EXPECT_FALSE(ran_on_signals());
}

}  // namespace
}  // namespace tenon::testing
