// A whole step compiles, and leaves all that it touches as the eager step does.

#include "support/support.hpp"
#include "tenon/tenon.hpp"

namespace tenon::testing {
namespace {

struct Trainer {
  explicit Trainer(bool uses_adam, DType dtype = DType::f32)
      : weights{{"conv", randn({6, 3, 3, 3}, 1, dtype) * 0.2},
                {"scale", ones({6}, dtype)},
                {"shift", zeros({6}, dtype)},
                {"head", randn({4, 6}, 2, dtype) * 0.3},
                {"unused", ones({3}, dtype)}},
        running_mean(zeros({6}, dtype)),
        variance(ones({6}, dtype)) {
    if (uses_adam)
      optimizer = std::make_unique<AdamW>(weights, 0.01, AdamWOptions{.epsilon = 1e-4});
    else
      optimizer = std::make_unique<Sgd>(weights, 0.1, SgdOptions{.momentum = 0.9});
  }

  Arrays step(const Arrays& in) {
    const NDArray noisy = in[0] + randn_like(in[0], generator) * 0.1;
    NDArray x = conv(noisy, weights["conv"], {.padding = {1}});
    x = relu(batch_norm_training(x, weights["scale"], weights["shift"], running_mean, variance).y);
    x = dropout(mean(x, {{2, 3}}), 0.25, generator);
    const NDArray loss = cross_entropy(matmul(x, transpose(weights["head"])), in[1]);
    const NamedArrays gradients = grad(loss, weights);
    const NDArray norm = clip_by_norm(gradients, 0.3);
    optimizer->step(gradients);
    return {loss, norm};
  }

  Compiled compiled(const CompileOptions& options = {}) {
    return compile([this](const Arrays& in) { return ++traces, step(in); }, options);
  }

  Arrays snapshot() const {
    Arrays all = weights.arrays();
    for (const NDArray& array : optimizer->state().arrays()) all.push_back(array);
    all.insert(all.end(), {running_mean, variance, full({}, generator.draws(), DType::i64)});
    for (NDArray& array : all) array = array.detach().copy();
    return all;
  }

  NamedArrays weights;
  NDArray running_mean;
  NDArray variance;
  Generator generator{5};
  std::unique_ptr<Optimizer> optimizer;
  int traces = 0;
};

Arrays batch(int step, int64_t count = 8, DType dtype = DType::f32) {
  return {randn({count, 3, 9, 9}, 100 + step, dtype), randint({count}, 0, 4, 200 + step)};
}

void expect_alike(const Arrays& actual, const Arrays& expected, double tolerance) {
  for (size_t i = 0; i < actual.size(); ++i)
    EXPECT_TRUE(near(actual[i], expected[i], tolerance)) << i;
}

TEST(CompiledStep, FollowsTheEagerStepOnEveryBackend) {
  std::vector<Backend> backends = fast_backends();
  backends.push_back(Backend::reference);
  for (const Backend backend : backends) {
    for (const int variant : {0, 1, 2, 3}) {
      SCOPED_TRACE(std::string(to_string(backend)) + ", variant " + std::to_string(variant));
      const Scope scope({.backend = backend, .check = variant == 1});
      const DType dtype = variant == 3 ? DType::f64 : DType::f32;
      Trainer eager(variant % 2 == 1, dtype);
      Trainer trainer(variant % 2 == 1, dtype);
      const Compiled step = trainer.compiled({.fuse = variant != 2, .recompute = variant == 1});
      for (int i = 0; i < 4; ++i) {
        for (Trainer* each : {&eager, &trainer}) each->optimizer->set_learning_rate(0.02 * (i + 1));
        expect_alike(step(batch(i, 8, dtype)), eager.step(batch(i, 8, dtype)), 1e-4);
      }
      expect_alike(trainer.snapshot(), eager.snapshot(), 1e-3);
      // The first trace finds that the draw before the first weight must be made anew.
      EXPECT_EQ(trainer.traces, 2);
    }
  }
}

TEST(CompiledStep, TakesOtherShapesAndWorksInsideNoGrad) {
  Trainer eager(true);
  Trainer trainer(true);
  const Compiled step = trainer.compiled({.open_axes = {{0, 0}, {1, 0}}});
  for (const int count : {8, 3, 8}) {
    const Arrays expected = eager.step(batch(count, count));
    const NoGrad no_grad;
    expect_alike(step(batch(count, count)), expected, 1e-4);
  }
  expect_alike(trainer.snapshot(), eager.snapshot(), 1e-3);
}

TEST(CompiledStep, ChangesNothingIfItIsOnlyPreparedOrFails) {
  Trainer trainer(true);
  const Compiled step = trainer.compiled();
  const Arrays start = trainer.snapshot();
  step.prepare(batch(0));
  expect_alike(trainer.snapshot(), start, 0);
  step(batch(0));
  const Arrays before = trainer.snapshot();
  EXPECT_TRUE(throws([&] { step({batch(1)[0], full({8}, 9, DType::i64)}); }, "cross_entropy"));
  expect_alike(trainer.snapshot(), before, 0);
}

TEST(CompiledStep, ResumesFromACheckpointBitForBit) {
  const TemporaryFolder folder;
  const auto state_of = [](Trainer& trainer) {
    NamedArrays model = trainer.weights;
    model["mean"] = trainer.running_mean;
    model["variance"] = trainer.variance;
    return TrainingState{model, {trainer.optimizer.get()}, {&trainer.generator}};
  };
  Trainer first(true);
  Trainer second(true);
  const Compiled steps[] = {first.compiled(), second.compiled()};
  steps[0](batch(0));
  steps[1](batch(7));
  save_checkpoint(folder / "run", state_of(first));
  load_checkpoint(folder / "run", state_of(second));
  for (const Compiled& step : steps) step(batch(1));
  expect_alike(second.snapshot(), first.snapshot(), 0);
  EXPECT_EQ(second.traces, 2);
}

TEST(CompiledStep, LeavesNoStalePackedWeight) {
  const NamedArrays weights{{"w", randn({32, 32}, 1)}};
  Sgd optimizer(weights, 0.1);
  const auto layer = [&](const Arrays& in) { return linear(in[0], weights.at("w")); };
  const Compiled infer = compile(layer);
  const Compiled step = compile([&](const Arrays& in) {
    optimizer.step(grad(mean(square(infer(in)[0])), weights));
    return Arrays{};
  });
  const NDArray x = randn({4, 32}, 2);
  NDArray before = zeros({4, 32});
  for (int i = 0; i < 2; ++i) {
    step({x});
    const NoGrad no_grad;
    const NDArray expected = matmul(x, transpose(weights.at("w").copy()));
    EXPECT_TRUE(near(layer({x}), expected));
    EXPECT_TRUE(near(infer({x})[0], expected));
    EXPECT_FALSE(near(std::exchange(before, expected), expected));
  }
}

TEST(CompiledStep, ReadsEachVariableAsItWasAtThatPoint) {
  const NamedArrays weights{{"w", from_vector<float>({1, 2})}};
  const NDArray& w = weights.at("w");
  Sgd optimizer(weights, 0.25);
  NDArray old = zeros({2});
  NDArray older = zeros({2});
  const Compiled step = compile([&](const Arrays& /*none*/) {
    const NDArray first = w.copy();
    {
      const NoGrad no_grad;
      older.copy_from(old);
      old.copy_from(w);
    }
    for (int i = 0; i < 2; ++i) optimizer.step(grad(sum(w * w), weights));
    return Arrays{first, w};
  });
  step({});
  const Arrays results = step({});
  EXPECT_TRUE(holds(results[0], {0.25, 0.5}) && holds(old, {0.25, 0.5}) && holds(older, {1, 2}));
  EXPECT_TRUE(holds(results[1], {0.0625, 0.125}) && holds(w, {0.0625, 0.125}));
  EXPECT_EQ(optimizer.steps(), 4);
}

TEST(CompiledStep, AddsUpGradientsAndFindsThemAtAnyTracedArray) {
  const NDArray w = from_vector<float>({1, 2}).set_requires_grad();
  const NDArray total = zeros({2});
  const Compiled function = compile([&](const Arrays& in) {
    const NDArray inner = reshape(in[0] * w, {1, 2});
    const NDArray leaf = (in[0] * 3).detach().set_requires_grad();
    const NDArray loss = sum(square(reshape(inner, {2}))) + sum(leaf * in[0]);
    grad(loss, {w}, {.keep_graph = true, .accumulate_into = {total}});
    return grad(loss, {in[0], inner, leaf});
  });
  function({ones({2})});
  const Arrays gradients = function({full({2}, 2)});
  EXPECT_TRUE(holds(total, {10, 20}));
  EXPECT_TRUE(holds(gradients[0], {10, 22}) && holds(gradients[1], {4, 8}) &&
              holds(gradients[2], {2, 2}));
}

TEST(CompiledStep, TakesAGradientAsAConstantAndAParameterInAllItsValues) {
  const auto run = [](bool is_compiled) {
    const NDArray w = from_vector<float>({0.5, 2}).set_requires_grad();
    const auto step = [&](const Arrays& in) {
      const NDArray x = in[0].detach().set_requires_grad();
      const NDArray push = grad(sum(tanh(x * w)), {x})[0];
      const NDArray loss = sum(square((in[0] + push) * (w + 1)));
      {
        const NoGrad no_grad;
        clip(w, {-1, 1}, w);
      }
      return grad(loss + sum(w * w), {w});
    };
    return (is_compiled ? compile(step)({ones({2})}) : step({ones({2})}))[0];
  };
  EXPECT_TRUE(near(run(true), run(false)));
}

TEST(CompiledStep, KeepsItsVariablesInF32UnderALowerPrecision) {
  const NamedArrays weights{{"w", ones({64, 64})}};
  const NDArray& w = weights.at("w");
  const NDArray total = ones({64, 64});
  Sgd optimizer(weights, 0x1p-16);
  const auto step = [&](const Arrays& in) {
    const NDArray loss = sum(linear(in[0], w));
    grad(loss, {w},
         {.output_gradient = full({}, 0x1p-16, loss.dtype()),
          .keep_graph = true,
          .accumulate_into = {total}});
    optimizer.step(grad(loss, weights));
    return Arrays{};
  };
  compile(step, {.settings = {.precision = Precision::bf16}})({ones({64, 64})});
  EXPECT_TRUE(same(w, full({64, 64}, 1 - 0x1p-10)));
  EXPECT_TRUE(same(total, full({64, 64}, 1 + 0x1p-10)));
}

TEST(CompiledStep, KeepsTheDrawsOfAGeneratorOfItsOwn) {
  const Compiled function = compile([](const Arrays& in) {
    Generator own(3);
    return grad(sum(dropout(in[0], 0.5, own)), {in[0]});
  });
  Generator generator(3);
  const NDArray expected = dropout(ones({50}), 0.5, generator);
  for (int i = 0; i < 2; ++i) EXPECT_TRUE(same(function({ones({50})})[0], expected));
}

TEST(CompiledStep, RefusesWhatItWouldGetWrong) {
  const NamedArrays weights{{"w", ones({2, 2})}};
  const NDArray& w = weights.at("w");
  Sgd optimizer(weights, 0.1);
  Generator generator;
  const auto refuses = [&](const std::function<NDArray()>& loss,
                           const std::function<void(const NamedArrays&)>& rest,
                           std::string_view cause) {
    const Compiled step = compile([&](const Arrays& /*none*/) {
      rest(grad(loss(), weights));
      return Arrays{};
    });
    return throws([&] { step({}); }, cause);
  };
  const auto plain = [&] { return sum(w); };
  const auto update = [&](const NamedArrays& gradients) { optimizer.step(gradients); };
  EXPECT_TRUE(
      refuses(plain, [](const NamedArrays& all) { clip_grad_norm(all, 1); }, "clip_by_norm"));
  EXPECT_TRUE(
      refuses(plain, [&](const NamedArrays&) { optimizer.set_learning_rate(1); }, "outside"));
  EXPECT_TRUE(
      refuses([&] { return sum(gather(w, randint({3}, 0, 2, generator))); }, update, "randint"));
  EXPECT_TRUE(refuses([&] { return sum(w) * sum(w).item<float>(); }, update, "cannot be read"));
  EXPECT_TRUE(refuses([&] { return sum(softmax_backward(w, w, -1)); }, update,
                      "softmax_backward is not differentiable"));
  EXPECT_TRUE(refuses([&] { return sum(w) * optimizer.learning_rate(); }, update, "outside"));
  const NDArray doubled = w * 2;
  const Compiled step = compile([&](const Arrays& in) { return grad(sum(in[0] * w), {w}); });
  EXPECT_TRUE(throws([&] { step({doubled}); }, "input 0 follows from"));
  EXPECT_TRUE(refuses([&] { return sum(doubled); }, update, "compute it inside"));
  const NDArray row = select(w.detach(), 0, 0);
  EXPECT_TRUE(refuses([&] { return sum(w * row); }, update, "another view"));
  NDArray view;
  EXPECT_TRUE(refuses([&] { return sum(view = transpose(w)); },
                      [&](const NamedArrays& all) { update(all), exp(view); }, "take it again"));
  EXPECT_TRUE(holds(w, {1, 1, 1, 1}));
  EXPECT_EQ(generator.draws(), 0);
}

}  // namespace
}  // namespace tenon::testing
