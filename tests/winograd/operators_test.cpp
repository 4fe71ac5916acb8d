// Winograd as a user meets it: through the public operators, with default settings.

#include <gtest/gtest.h>

#include <limits>
#include <thread>

#include "support/support.hpp"
#include "tenon/tenon.hpp"
#include "winograd/layer.hpp"

namespace tenon::testing {
namespace {

const Layer typical{1, 32, 63, 19, 23};

bool was_refused(std::string_view reason) {
  return !ran_winograd() && mentions(to_string(last_call()), reason);
}

TEST(Winograd, RunsByDefaultAndMatchesTheReference) {
  for (const Layer& layer : {typical,
                             {3, 47, 31, 12, 11, 3, 1, {0, 2}, {1, 0}},
                             {1, 129, 64, 8, 8},
                             {1, 17, 32, 20, 15, 5, 1, {2, 2}},
                             {1, 4, 64, 59, 60, 7, 2, {3, 3}}}) {
    SCOPED_TRACE(layer.name());
    const Example example(layer);
    for (const int threads : {1, 2, 3}) {
      const Scope scope({.threads = threads, .check = threads == 1});
      const NDArray y = conv(example.x, example.weight, example.bias, layer.options());
      EXPECT_TRUE(ran_winograd());
      EXPECT_TRUE(y.has_layout(Layout::channels_last(y.shape())));
      EXPECT_TRUE(near(y, example.y, winograd_tolerance));
    }
  }
}

TEST(Winograd, TakesEveryLayout) {
  const Example example(typical);
  for (const Arrangement arrangement : arrangements) {
    SCOPED_TRACE(name_of(arrangement));
    const Arrays in = arranged({example.x, example.weight, example.bias}, arrangement);
    const NDArray y = arranged(dirty(example.y.shape()), arrangement);
    conv(in[0], in[1], in[2], typical.options(), y);
    EXPECT_TRUE(ran_winograd());
    EXPECT_TRUE(near(y, example.y, winograd_tolerance));
  }
}

TEST(Winograd, ReadsAndWritesSlicesOfChannelsWithoutCopies) {
  const Example example(typical);
  NDArray wide_x;
  NDArray wide_y;
  NDArray x = inner_channels(example.x.shape(), wide_x);
  const NDArray y = inner_channels(example.y.shape(), wide_y);
  x.copy_from(example.x);
  for (int run = 0; run < 2; ++run) conv(x, example.weight, example.bias, typical.options(), y);
  EXPECT_TRUE(ran_winograd());
  EXPECT_EQ(last_call().bytes_reordered, 0);
  EXPECT_TRUE(near(y, example.y, winograd_tolerance));
}

void expect_fusion(const Layer& layer) {
  SCOPED_TRACE(layer.name());
  const Example example(layer);
  const NDArray weight = seeded(example.weight.shape(), 5, DType::f32, -0.1, 0.1);
  for (const char* activation : {"none", "relu", "leaky_relu", "clip", "silu", "hard_swish"}) {
    SCOPED_TRACE(activation);
    const auto fused = [&](const NDArray& residual, const Output& out) {
      return call("conv", {example.x, weight, example.bias, residual},
                  {{"padding", layer.padding},
                   {"dilation", Dims{layer.dilation}},
                   {"activation", activation},
                   {"alpha", -0.25},
                   {"beta", 1.5}},
                  {out})[0];
    };
    const NDArray expected = [&] {
      const Scope scope({.backend = Backend::reference});
      return fused(example.dy, {});
    }();
    // Clipping shrinks the largest output, but not the error of the others.
    const double tolerance = 4 * winograd_tolerance;
    EXPECT_TRUE(near(fused(example.dy, {}), expected, tolerance));
    const NDArray residual = channels_last(example.dy);
    fused(residual, residual);
    EXPECT_TRUE(ran_winograd());
    EXPECT_EQ(last_call().bytes_reordered, 0);
    EXPECT_TRUE(near(residual, expected, tolerance));
  }
}

TEST(Winograd, FusesResidualAndActivation) {
  expect_fusion(typical);
  expect_fusion({1, 32, 31, 23, 21, 3, 1, {2, 2}, {}, 2});
}

TEST(Winograd, DoesNotSpreadNonFiniteValues) {
  for (const double value :
       {std::numeric_limits<double>::quiet_NaN(), std::numeric_limits<double>::infinity()}) {
    for (const int spoilt : {0, 1, 2}) {
      SCOPED_TRACE(spoilt);
      const Arrays in{seeded({1, 32, 19, 23}, 1), seeded({63, 32, 3, 3}, 2), seeded({63}, 3)};
      slice(reshape(in[spoilt], {-1}), 0, 40, 41).fill(value);
      const Attributes attributes{{"activation", "relu"}};
      const NDArray y = call("conv", in, attributes)[0];
      EXPECT_EQ(static_cast<bool>(ran_winograd()), spoilt == 2);
      const Scope scope({.backend = Backend::reference});
      EXPECT_TRUE(near(y, call("conv", in, attributes)[0], winograd_tolerance));
    }
  }
}

TEST(Winograd, KeepsADeepNetworkWithinItsBound) {
  const auto network = [](bool winograd) {
    const Scope scope({.winograd = winograd});
    NDArray x = seeded({1, 64, 48, 48}, 1);
    for (int layer = 0; layer < 16; ++layer) {
      const NDArray weight = seeded({64, 64, 3, 3}, 2 + layer, DType::f32, -0.11, 0.11);
      x = call("conv", {x, weight}, {{"padding", {1, 1}}, {"activation", "relu"}})[0];
      EXPECT_EQ(last_call().implementation == "winograd:F(6,3)", winograd);
    }
    return x;
  };
  EXPECT_TRUE(near(network(true), network(false), 1e-4));
}

TEST(Winograd, FollowsChangedWeights) {
  Example example(typical);
  conv(example.x, example.weight, typical.options());
  example.weight.fill(0);
  EXPECT_TRUE(same(conv(example.x, example.weight, typical.options()), zeros(example.y.shape())));
  EXPECT_TRUE(ran_winograd());
}

TEST(Winograd, CanBeTurnedOffAndSaysWhyItDeclines) {
  const NDArray x = seeded({1, 32, 24, 24}, 1);
  const NDArray weight = seeded({32, 32, 3, 3}, 2);
  conv(x, weight, {.dilation = {2, 1}});
  EXPECT_TRUE(was_refused("on both axes"));
  conv(x, weight, {.stride = {2}});
  EXPECT_TRUE(was_refused("no tile for kernel 3 with stride 2"));
  conv(seeded({1, 32, 3, 3}, 1), weight);
  EXPECT_TRUE(was_refused("would not be faster"));
  conv(x, weight);
  EXPECT_TRUE(ran_winograd());
  const Scope scope({.winograd = false});
  conv(x, weight);
  EXPECT_FALSE(ran_winograd());
}

TEST(Winograd, LeavesADilationThatReachesMostlyPadding) {
  const Scope scope({.threads = 1});
  const NDArray x = seeded({1, 192, 33, 33}, 1);
  const NDArray weight = seeded({192, 192, 3, 3}, 2);
  conv(x, weight, {.padding = {2}, .dilation = {2}});
  EXPECT_TRUE(ran_winograd());
  conv(x, weight, {.padding = {12}, .dilation = {12}});
  EXPECT_TRUE(was_refused("would not be faster"));
}

TEST(Winograd, GivesTheSameBitsOnManyThreadsAtOnce) {
  const Example example(typical);
  const auto run = [&] { return conv(example.x, example.weight, typical.options()); };
  Arrays results(4);
  {
    std::vector<std::jthread> callers;
    for (NDArray& result : results) callers.emplace_back([&] { result = run(); });
  }
  for (const NDArray& result : results) EXPECT_TRUE(same(result, run()));
  EXPECT_TRUE(ran_winograd());
}

TEST(Winograd, ComputesEveryGradient) {
  const Layer layer{3, 47, 63, 16, 15};
  Example example(layer);
  const Scope scope({.threads = 2, .check = true});
  const Profiler profiler;
  const LayerGradients gradients =
      conv_backward(example.dy, example.x, example.weight, layer.options());
  example.weight.set_requires_grad(true);
  const NDArray y = conv(example.x, example.weight, example.bias, layer.options());
  EXPECT_EQ(last_call().bytes_reordered, 0) << "weights in training are not kept in packed form";

  ASSERT_EQ(profiler.calls().size(), 3);
  for (const CallReport& call : profiler.calls()) {
    EXPECT_TRUE(mentions(call.implementation, "winograd")) << call.op;
  }
  EXPECT_TRUE(near(y.detach(), example.y, winograd_tolerance));
  EXPECT_TRUE(near(gradients.x, example.gradients.x, winograd_tolerance));
  EXPECT_TRUE(near(gradients.weight, example.gradients.weight, winograd_tolerance));
  EXPECT_TRUE(near(gradients.bias, example.gradients.bias));
}

}  // namespace
}  // namespace tenon::testing
