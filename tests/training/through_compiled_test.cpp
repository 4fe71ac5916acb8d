// Gradients flow through a compiled function as through its calls.

#include <algorithm>

#include "support/support.hpp"
#include "tenon/tenon.hpp"

namespace tenon::testing {
namespace {

NDArray trained(const Shape& shape, uint64_t seed) {
  return (randn(shape, seed) * 0.3).set_requires_grad();
}

void expect_near(const Arrays& actual, const Arrays& expected) {
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t i = 0; i < actual.size(); ++i) EXPECT_TRUE(near(actual[i], expected[i])) << i;
}

/// Layers with spelled-out parts that the passes recognise, a split and a residual.
struct Stack {
  explicit Stack(int layers) {
    for (int i = 0; i < layers; ++i) weights.push_back(trained({17, 34}, i));
  }

  NDArray operator()(const Arrays& in) const {
    NDArray x = in[0];
    for (const NDArray& weight : weights) {
      const NDArray normal = x / sqrt(mean(x * x, {{-1}, true}) + 1e-5);
      const Arrays halves = split(matmul(normal, weight), {17, 17}, -1);
      x = x + halves[0] * sigmoid(halves[0]) * halves[1];
    }
    return x;
  }

  Arrays weights;
};

TEST(ThroughCompiled, ReachesInputsAndCapturedArraysInEveryStep) {
  const Stack stack(3);
  for (const bool fuse : {true, false}) {
    int traces = 0;
    const Compiled function =
        compile([&](const Arrays& in) { return ++traces, stack(in); }, {.fuse = fuse});
    for (int step = 0; step < 3; ++step) {
      Arrays inputs = stack.weights;
      inputs.push_back(trained({5, 17}, 10 + step));
      const NDArray x = tanh(inputs.back());
      const Arrays gradients = grad(sum(square(function({x})[0])), inputs, {.keep_graph = true});
      expect_near(gradients, grad(sum(square(stack({x}))), inputs));
      const NoGrad no_grad;
      subtract(inputs[0], gradients[0] * 1e-3, inputs[0]);
    }
    EXPECT_EQ(traces, 1);
  }
}

TEST(ThroughCompiled, GivesTheSameBitsWhetherOrNotItKeptItsValues) {
  const Stack stack(2);
  const Compiled function = compile(stack);
  const NDArray x = randn({5, 17}, 1);
  const NDArray first = grad(sum(function({x})[0]), stack.weights)[0];
  const NDArray one = sum(function({x})[0]);
  const NDArray other = sum(function({x * 2})[0]);
  EXPECT_TRUE(same(grad(one, stack.weights, {.keep_graph = true})[0], first));
  EXPECT_TRUE(same(grad(one, stack.weights)[0], first));
  EXPECT_TRUE(near(grad(other, stack.weights)[0], grad(sum(stack({x * 2})), stack.weights)[0]));
  EXPECT_TRUE(throws([&] { grad(one, stack.weights); }, "keep_graph"));
}

TEST(ThroughCompiled, SurvivesAWriteToItsResultButNotToItsInput) {
  const Compiled function = compile([](const Arrays& in) { return exp(in[0]); });
  NDArray x = trained({20}, 1);
  for (int i = 0; i < 2; ++i) {
    const NDArray y = function({x})[0];
    EXPECT_TRUE(near(grad(sum(multiply(y, 3, y)), {x})[0], exp(x.detach()) * 3));
  }
  const NDArray loss = sum(function({x})[0]);
  x.detach().fill(0);
  EXPECT_TRUE(throws([&] { grad(loss, {x}); }, "overwritten"));
}

TEST(ThroughCompiled, StopsWhereEagerCallsWould) {
  const NDArray w = from_vector<float>({1, 2}).set_requires_grad();
  const Compiled function = compile([&](const Arrays& in) {
    NDArray unrecorded;
    {
      const NoGrad no_grad;
      unrecorded = in[0] * w;
    }
    return Arrays{w.detach() * w * in[0], unrecorded, in[0] * 2, w};
  });
  const Arrays y = function({ones({2})});
  EXPECT_FALSE(y[1].requires_grad() || y[2].requires_grad());
  EXPECT_TRUE(holds(grad(sum(y[0] + y[1] + y[3]), {w})[0], {2, 3}));
  const NoGrad no_grad;
  EXPECT_FALSE(function({ones({2})})[0].requires_grad());
  EXPECT_EQ(function.programs(), 2);
}

TEST(ThroughCompiled, ComputesNothingForFrozenWeights) {
  Stack stack(4);
  const Compiled function = compile(stack);
  const NDArray x = randn({5, 17}, 1);
  const size_t all = function.prepare({x}).steps;
  EXPECT_EQ(function.prepare({x}).weight_bytes < 1000, true);
  for (int i = 0; i < 3; ++i) stack.weights[i].set_requires_grad(false);
  EXPECT_LT(function.prepare({x}).steps, all * 2 / 3);
  EXPECT_GE(function.prepare({x}).weight_bytes, sizeof(float) * 3 * 17 * 34);
  const Arrays last{stack.weights[3]};
  expect_near(grad(sum(function({x})[0]), last), grad(sum(stack({x})), last));
}

TEST(ThroughCompiled, RecomputesInLessMemoryWithTheSameDraws) {
  const Stack stack(24);
  Generator generator;
  const auto function = [&](const Arrays& in) { return stack({dropout(in[0], 0.3, generator)}); };
  const Compiled frugal = compile(function, {.recompute = true});
  const NDArray x = trained({256, 17}, 1);
  EXPECT_LT(frugal.prepare({x}).arena_bytes, compile(function).prepare({x}).arena_bytes / 2);
  Arrays inputs = stack.weights;
  inputs.push_back(x);
  const Arrays gradients = grad(mean(frugal({x})[0]), inputs);
  generator = Generator();
  const Arrays expected = grad(mean(function({x})), inputs);
  for (size_t i = 0; i < inputs.size(); ++i)
    EXPECT_TRUE(near(gradients[i], expected[i], 1e-3)) << i;
}

TEST(ThroughCompiled, MovesRunningStatisticsOncePerCall) {
  const auto statistics_after_two = [](bool is_compiled) {
    const NDArray scale = ones({3}).set_requires_grad();
    const NDArray running_mean = zeros({3});
    const NDArray variance = ones({3});
    const auto norm = [&](const Arrays& in) {
      const NDArray before = running_mean * 2;
      return batch_norm_training(in[0], scale, zeros({3}), running_mean, variance).y * sum(before);
    };
    const Compiled compiled = compile(norm);
    Arrays results{running_mean, variance};
    for (int i = 0; i < 2; ++i) {
      const Arrays x{randn({4, 3, 5}, i) + 1};
      results.push_back(grad(sum(square(is_compiled ? compiled(x)[0] : norm(x))), {scale})[0]);
    }
    return results;
  };
  expect_near(statistics_after_two(true), statistics_after_two(false));
}

TEST(ThroughCompiled, TellsOfEachGradientBeforeTheWalkEnds) {
  const Stack stack(3);
  const Compiled function = compile(stack);
  const NDArray x = randn({5, 17}, 1);
  for (const bool is_compiled : {false, true}) {
    const NDArray loss = sum(is_compiled ? function({x})[0] : stack({x}));
    const Profiler profiler;
    std::vector<size_t> order;
    std::vector<size_t> calls;
    Arrays told(3);
    const Arrays gradients =
        grad(loss, stack.weights, {.on_gradient = [&](size_t input, const NDArray& gradient) {
               order.push_back(input);
               calls.push_back(profiler.calls().size());
               told[input] = gradient.copy();
             }});
    ASSERT_EQ(order, (std::vector<size_t>{2, 1, 0}));
    EXPECT_GT(calls[1], calls[0] + 2);
    for (size_t i = 0; i < 3; ++i) EXPECT_TRUE(same(told[i], gradients[i]));
  }
}

TEST(ThroughCompiled, NamesACallWithoutAGradientOnlyIfOneMustPass) {
  const NDArray w = trained({1, 1, 4, 4}, 1);
  const Compiled function = compile([](const Arrays& in) {
    const Scope scope = Scope::named("odd");
    return Arrays{in[0] * 2, softmax_backward(in[0], in[0], -1)};
  });
  const Arrays y = function({w});
  EXPECT_TRUE(throws([&] { grad(sum(y[0] + y[1]), {w}); },
                     "'odd' (softmax_backward) is not differentiable"));
  EXPECT_TRUE(same(grad(sum(y[0]), {w})[0], full(w.shape(), 2)));
}

TEST(ThroughCompiled, TracesOpenSizesOneByOne) {
  const Stack stack(1);
  const Compiled function = compile(stack, {.open_axes = {{0, 0}}});
  for (const int64_t rows : {3, 8, 3}) {
    const NDArray x = randn({rows, 17}, 1);
    expect_near(grad(sum(function({x})[0]), stack.weights), grad(sum(stack({x})), stack.weights));
  }
}

TEST(ThroughCompiled, HoldsBoundedMemoryForAProgramThatNeverAsks) {
  const NDArray w = ones({}).set_requires_grad();
  const auto recorded_calls = [&](const CompileOptions& options) {
    const Compiled function =
        compile([&](const Arrays& in) { return select(in[0], 0, 0) * w; }, options);
    const NDArray large = empty({10 << 20}).detach();
    select(large, 0, 0).fill(1);
    Arrays kept;
    for (int i = 0; i < 6; ++i) kept.push_back(function({large})[0]);
    return std::ranges::count_if(kept, &NDArray::requires_grad);
  };
  EXPECT_EQ(recorded_calls({}), 4);
  EXPECT_EQ(recorded_calls({.pass_gradients = true}), 6);
}

TEST(ThroughCompiled, DrawsAlikeWhetherOrNotItIsRecorded) {
  const NDArray w = ones({40}).set_requires_grad();
  Generator generator;
  const Compiled function =
      compile([&](const Arrays& in) { return dropout(in[0], 0.5, generator) * w; });
  Generator eager;
  for (const bool is_recorded : {true, false, false}) {
    std::optional<NoGrad> no_grad;
    if (!is_recorded) no_grad.emplace();
    EXPECT_TRUE(same(function({ones({40})})[0], dropout(ones({40}), 0.5, eager)));
  }
}

// What a program may do with the results as long as it asks for no gradient through them.
TEST(ThroughCompiled, AllowsWhatCannotBeRecordedAndThenRefusesTheGradient) {
  NDArray w = from_vector<float>({1, 2}).set_requires_grad();
  const auto is_refused = [&](const NDArray& y) {
    return throws([&] { grad(sum(y * w), {w}); }, "passes no gradient");
  };
  const Compiled twice = compile([](const Arrays& in) { return in[0] * 2; });
  const NDArray batch = zeros({2, 2});
  select(batch, 0, 0).copy_from(twice({w})[0] + 1);
  EXPECT_TRUE(holds(batch, {3, 5, 0, 0}));
  EXPECT_TRUE(is_refused(batch));

  NDArray changed = twice({w})[0];
  changed.mutable_data<float>()[0] = 7;
  EXPECT_TRUE(holds(changed + 1, {8, 5}));
  EXPECT_TRUE(is_refused(changed + 1));

  const Compiled reads =
      compile([&](const Arrays& in) { return in[0] * w * max(w).item<float>(); });
  EXPECT_TRUE(holds(reads({ones({2})})[0], {2, 4}));
  EXPECT_TRUE(is_refused(reads({ones({2})})[0]));

  w.copy_from(twice({w})[0]);
  EXPECT_TRUE(holds(grad(sum(w * w), {w})[0], {4, 8}));
}

}  // namespace
}  // namespace tenon::testing
