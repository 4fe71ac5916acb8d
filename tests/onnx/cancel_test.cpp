#include <bit>
#include <cmath>
#include <thread>

#include "onnx/models.hpp"
#include "tenon/tenon.hpp"

namespace tenon::testing {
namespace {

/// Adds 1 to x, `trips` times.
Model counter(bool compiled) {
  return load_bytes(model_file(R"(
    net (int64 trips, float x) => (float y) {
      y = Loop(trips, , x) <body = body (int64 i, bool go, float in) => (bool more, float out) {
        one = Constant<value_float = 1.0>()
        more = Identity(go)
        out = Add(in, one)
      }>
    })"),
                    {.compile = compiled});
}

NDArray count(const Model& model, int64_t trips) {
  return model.run({{"trips", full({}, trips, DType::i64)}, {"x", zeros({})}}).at("y");
}

class Cancelling : public ::testing::TestWithParam<bool> {};

TEST_P(Cancelling, FromAnotherThreadEndsAnEndlessLoop) {
  const Model model = counter(GetParam());
  const CancelToken token;
  {
    const CancelScope scope(token);
    EXPECT_TRUE(holds(count(model, 3), {3}));
    const std::jthread other([token] {
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
      token.cancel();
    });
    EXPECT_THROW(count(model, INT64_MAX), Cancelled);
    EXPECT_TRUE(throws([&] { count(model, 3); }, "was cancelled"));
  }
  EXPECT_TRUE(token.is_cancelled());
  EXPECT_TRUE(holds(count(model, 5), {5}));
}

TEST_P(Cancelling, TheEarliestDeadlineOfAnyScopeHolds) {
  const Model model = counter(GetParam());
  const CancelToken outer;
  const CancelToken inner;
  outer.cancel_after(0.02);
  outer.cancel_after(1e9);
  inner.cancel_after(1e9);
  const CancelScope outer_scope(outer);
  const CancelScope inner_scope(inner);
  EXPECT_TRUE(throws([&] { count(model, INT64_MAX); }, "deadline"));
  EXPECT_FALSE(inner.is_cancelled());
  std::thread([&] { EXPECT_TRUE(holds(count(model, 2), {2})); }).join();
}

INSTANTIATE_TEST_SUITE_P(CompiledOrNot, Cancelling, ::testing::Bool());

TEST(Cancel, AFunctionSurvivesAStopAtEveryPoint) {
  const NDArray weight = seeded({8, 8}, 1);
  const auto layers = [&](const Arrays& in) {
    return softmax(linear(tanh(linear(in[0], weight)), weight));
  };
  const NDArray x = seeded({4, 8}, 2);
  const NDArray expected = compile(layers)({x})[0];
  int stops = 0;
  for (bool stopped = true; stopped; ++stops) {
    const Compiled function = compile(layers);
    try {
      const CancelScope scope([left = stops]() mutable { return left-- == 0; });
      function({x});
      stopped = false;
    } catch (const Cancelled&) {
      EXPECT_TRUE(same(function({x})[0], expected));
    }
  }
  EXPECT_GT(stops, 3);
}

TEST(Cancel, ATokenStopsAPreparation) {
  const CancelToken token;
  const Compiled function = compile([&](const Arrays& in) {
    token.cancel();
    return exp(in[0]);
  });
  {
    const CancelScope scope(token);
    EXPECT_THROW(function({zeros({1})}), Cancelled);
  }
  EXPECT_EQ(function.programs(), 0);
  EXPECT_TRUE(holds(function({zeros({1})})[0], {1}));
}

TEST(Cancel, TheHostsFunctionSeesNothingOfTheRun) {
  const Model model = load_bytes(model_file("net (float[1] x) => (float[1] y) { y = Exp(x) }"),
                                 {.flush_denormals = true, .winograd = false});
  const NDArray x = zeros({1});
  int asked = 0;
  const CancelScope scope([&] {
    const volatile float tiny = 1e-39F;
    EXPECT_NE(std::bit_cast<uint32_t>(tiny * 2), 0);
    EXPECT_EQ(current_settings().winograd, true);
    NDArray own = zeros({1});
    own.fill(++asked);
    return false;
  });
  model.run({{"x", x}});
  EXPECT_GT(asked, 0);
}

TEST(Cancel, LeavesEagerCallsWhole) {
  const CancelToken token;
  token.cancel();
  const CancelScope scope(token);
  EXPECT_TRUE(holds(ones({1}) + 1, {2}));
  EXPECT_THROW(throw_if_cancelled(), Cancelled);
  EXPECT_THROW(token.cancel_after(NAN), InvalidArgument);
}

}  // namespace
}  // namespace tenon::testing
