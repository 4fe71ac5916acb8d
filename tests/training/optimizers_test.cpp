#include <cmath>

#include "training/state.hpp"

namespace tenon::testing {
namespace {

void with_each_optimizer(const std::function<void(Network&, Optimizer&)>& test) {
  Network first(1);
  Sgd sgd(first.parameters, 0.1, {.momentum = 0.9, .weight_decay = 1e-4, .nesterov = true});
  test(first, sgd);
  Network second(1);
  AdamW adamw(second.parameters, 0.03);
  test(second, adamw);
}

TEST(Optimizer, SgdKeepsItsVelocityBetweenSteps) {
  on_each_backend([] {
    const NDArray w = array_of({1, 2});
    Sgd sgd({{"w", w}}, 0.5, {.momentum = 0.5});
    EXPECT_TRUE(w.requires_grad());
    sgd.step({{"w", array_of({2, -2})}, {"of another optimiser", ones({3})}});
    sgd.set_learning_rate(0.25);
    sgd.step({{"w", array_of({1, 1})}});
    EXPECT_TRUE(holds(w, {-0.5, 3}));
    EXPECT_TRUE(holds(sgd.state()["velocity.w"], {2, 0}));
    EXPECT_EQ(sgd.steps(), 2);
    EXPECT_EQ(sgd.learning_rate(), 0.25);
  });
}

TEST(Optimizer, AdamWMovesByItsRateUnderAConstantGradient) {
  for (const DType dtype : {DType::f32, DType::f64, DType::bf16, DType::f16}) {
    on_each_backend([&] {
      const NDArray w = array_of({1, 2, 3}, {3}, dtype);
      AdamW adamw({{"w", w}}, 0.25, {.weight_decay = 0});
      // The square of the first underflows in f16.
      for (int step = 0; step < 3; ++step) adamw.step({{"w", array_of({1e-4, -9, 0}, {3}, dtype)}});
      EXPECT_TRUE(holds(w, {0.25, 2.75, 3}, 1e-3)) << to_string(dtype);
    });
  }
}

TEST(Optimizer, LearnsWithoutNewKernelsWhileTheRateChanges) {
  with_each_optimizer([](Network& network, Optimizer& optimizer) {
    const double first = network.train(optimizer);
    network.train(optimizer);
    clip_grad_norm(copy_of(network.parameters), 0.1);
    const uint64_t misses = cache_stats().misses;
    double last = 0;
    for (int step = 0; step < 40; ++step) {
      optimizer.set_learning_rate(optimizer.learning_rate() * 0.99);
      last = network.train(optimizer);
    }
    EXPECT_EQ(cache_stats().misses, misses);
    EXPECT_LT(last, 0.7 * first);
  });
}

TEST(Optimizer, NeverLeavesStalePackedWeights) {
  on_each_backend([] {
    const NDArray x = seeded({2, 32, 14, 14}, 1);
    for (const Arrangement arrangement : arrangements) {
      const NDArray w = arranged(seeded({32, 32, 3, 3}, 2), arrangement);
      Sgd sgd({{"w", w}}, 0.5);
      const NDArray gradient = seeded(w.shape(), 3);
      const NoGrad no_grad;
      const NDArray expected = conv(x, w - gradient * 0.5);
      conv(x, w);
      sgd.step({{"w", gradient}});
      EXPECT_TRUE(near(conv(x, w), expected)) << name_of(arrangement);
    }
  });
}

TEST(Optimizer, ABadGradientChangesNothing) {
  with_each_optimizer([](Network& network, Optimizer& optimizer) {
    network.train(optimizer);
    const NamedArrays parameters = copy_of(network.parameters);
    const NamedArrays state = copy_of(optimizer.state());
    // The last parameter is the bad one, so that a step could have begun.
    NamedArrays gradients{{"conv", parameters["conv"]}, {"scale", parameters["scale"]}};
    const auto step = [&] { optimizer.step(gradients); };
    EXPECT_TRUE(throws(step, "'fc' is missing"));
    gradients["fc"] = NDArray();
    EXPECT_TRUE(throws(step, "'fc' is missing"));
    gradients["fc"] = ones({17, 4});
    EXPECT_TRUE(throws(step, "'fc' must be f32[4, 17]", "[17, 4]"));
    gradients["fc"] = ones({4, 17}, DType::f64);
    EXPECT_TRUE(throws(step, "'fc' must be f32[4, 17]", "f64"));
    EXPECT_TRUE(throws([&] { optimizer.set_learning_rate(NAN); }, "learning rate"));
    EXPECT_TRUE(same_arrays(network.parameters, parameters));
    EXPECT_TRUE(same_arrays(optimizer.state(), state));
  });
}

TEST(Optimizer, RefusesWhatItCannotUpdate) {
  const NDArray w = ones({3});
  const NDArray computed = ones({3}).set_requires_grad(true) * 2.0;
  const std::vector<std::pair<NDArray, const char*>> cases = {
      {w, "same elements as 'w'"},
      {NDArray(), "undefined"},
      {ones({3}, DType::i32), "i32"},
      {computed, "detach"},
      {broadcast_to(ones({1}), {3}), "broadcast"}};
  for (const auto& bad : cases) {
    EXPECT_TRUE(throws([&] { Sgd({{"w", w}, {"bad", bad.first}}, 0.1); }, "'bad'", bad.second));
  }
  EXPECT_TRUE(throws([] { Sgd({}, 0.1); }, "at least one parameter"));
  EXPECT_TRUE(throws([&] { Sgd({{"w", w}}, -1); }, "learning rate"));
  EXPECT_TRUE(throws([&] { AdamW({{"w", w}}, 0.1, {.beta1 = 1}); }, "beta1"));
  EXPECT_FALSE(w.requires_grad());
}

TEST(Optimizer, AStepBeforeGradIsNoticed) {
  const NDArray w = ones({3});
  Sgd sgd({{"w", w}}, 0.1);
  const NDArray loss = sum(w * w);
  sgd.step({{"w", ones({3})}});
  EXPECT_TRUE(throws([&] { grad(loss, sgd.parameters()); }, "overwritten"));
}

TEST(Training, NoticesNanWrittenIntoAnArrayThatWasFinite) {
  on_each_backend([] {
    const NDArray x = seeded({2, 32, 36, 36}, 1).to_layout(Layout::channels_last({2, 32, 36, 36}));
    const auto nans = [&] {
      const NDArray y = max_pool(x, {.kernel = {2}, .stride = {2}});
      return sum(not_equal(y, y)).item<int64_t>();
    };
    EXPECT_EQ(nans(), 0);
    select(select(x, 3, 5), 2, 7).fill(NAN);
    EXPECT_EQ(nans(), 2 * 32);
  });
}

TEST(Grad, NamesAnInputThatDoesNotRequireGradients) {
  const NamedArrays inputs{{"a", ones({2}).set_requires_grad(true)}, {"b", ones({2})}};
  EXPECT_TRUE(throws([&] { grad(sum(inputs["a"]), inputs); }, "'b'"));
}

TEST(Loss, ALabelOutOfRangeWritesNothing) {
  on_each_backend([] {
    const NDArray logits = seeded({3, 4}, 1);
    const NDArray labels = from_vector<int64_t>({0, 1, 4});
    const NDArray out = ones({3, 4});
    EXPECT_TRUE(throws([&] { cross_entropy_backward(ones({}), logits, labels, {}, {}, out); },
                       "label 4 at position 2", "4 classes"));
    EXPECT_TRUE(same(out, ones({3, 4})));
  });
}

TEST(Loss, CrossEntropyTakesHugeAndMaskedLogits) {
  on_each_backend([] {
    NDArray logits = array_of({1e4, 1e4, -INFINITY, 500, -500, 0}, {2, 3});
    const NDArray loss =
        cross_entropy(logits.set_requires_grad(true), from_vector<int64_t>({0, 1}));
    EXPECT_TRUE(holds(loss, {(std::log(2) + 1000) / 2}, 1e-4));
    EXPECT_TRUE(holds(grad(loss, {logits})[0], {-0.25, 0.25, 0, 0.5, -0.5, 0}, 1e-6));
  });
}

TEST(Clipping, ScalesAllGradientsByTheirJointNorm) {
  on_each_backend([] {
    // The squares of the second size overflow in f32.
    for (const double size : {1.0, 1e30}) {
      const NamedArrays gradients{{"a", array_of({3 * size, 0})}, {"b", array_of({-4 * size})}};
      EXPECT_NEAR(clip_grad_norm(gradients, 6 * size) / size, 5, 1e-6);
      EXPECT_NEAR(clip_grad_norm(gradients, 1) / size, 5, 1e-6);
      EXPECT_TRUE(holds(gradients["a"], {0.6, 0}, 1e-6));
      EXPECT_TRUE(holds(gradients["b"], {-0.8}, 1e-6));
    }
    const NamedArrays half{{"a", array_of({30000, 40000}, {2}, DType::f16)}};
    clip_grad_norm(half, 1e-3);
    EXPECT_TRUE(holds(half["a"], {6e-4, 8e-4}, 1e-6));
  });
}

TEST(Clipping, ReportsANormThatIsNotFiniteAndScalesNothing) {
  const NamedArrays gradients{{"a", array_of({3, INFINITY})}};
  EXPECT_TRUE(std::isinf(clip_grad_norm(gradients, 1)));
  EXPECT_TRUE(holds(gradients["a"], {3, INFINITY}));
}

TEST(Clipping, ByValueIsAllOrNothing) {
  NamedArrays gradients{{"a", array_of({-3, 0.5, 3})}, {"b", broadcast_to(ones({1}), {3})}};
  EXPECT_TRUE(throws([&] { clip_grad_value(gradients, 1); }, "'b'"));
  EXPECT_TRUE(throws([&] { clip_grad_norm(gradients, 1); }, "'b'"));
  gradients["b"] = ones({3});
  EXPECT_TRUE(throws([&] { clip_grad_value(gradients, -1); }, "limit"));
  EXPECT_TRUE(holds(gradients["a"], {-3, 0.5, 3}));
  clip_grad_value(gradients, 1);
  EXPECT_TRUE(holds(gradients["a"], {-1, 0.5, 1}));
}

}  // namespace
}  // namespace tenon::testing
