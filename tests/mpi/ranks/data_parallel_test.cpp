#include "mpi/ranks/ranks.hpp"

namespace tenon::testing {
namespace {

NDArray batch_of(int64_t rows, uint64_t seed) { return randint({rows}, 0, 64, seed); }

NamedArrays shared_gradients(const mpi::Group& group, mpi::DataParallel& parallel,
                             const Perceptron& model, const NDArray& batch) {
  const NDArray own = group.shard(batch);
  return parallel.grad(model.loss(own), own.size());
}

/// The identity, whose gradient fails if asked to.
NDArray fragile(const NDArray& x, bool fails) {
  static const bool is_registered = [] {
    register_operator({.name = "fragile",
                       .inputs = {"x"},
                       .outputs = {"y"},
                       .attributes = {{"fails", false}},
                       .infer = [](const auto& in, const Attributes&) { return in; },
                       .kernel = [](const Arrays& in, Arrays& out,
                                    const Attributes&) { out[0].copy_from(in[0]); },
                       .gradient =
                           [](const Arrays&, const Arrays&, const Arrays& dy, const Attributes& a) {
                             if (a[0].boolean()) throw Error("the gradient broke");
                             return dy;
                           }});
    return true;
  }();
  static_cast<void>(is_registered);
  return call("fragile", {x}, {{"fails", fails}})[0];
}

TEST_F(Ranks, StayIdenticalAndMatchOneProcessOnTheJoinedBatch) {
  for (const size_t bucket_bytes : {0, 500, 1 << 20}) {
    Perceptron model(1 + group.rank()), alone(1);
    mpi::DataParallel parallel(group, model.weights, {.bucket_bytes = bucket_bytes});
    // Even and uneven batches, and some that leave ranks without a sample.
    for (const int64_t rows : {3, 20, 7, 1, 10}) {
      const NDArray batch = batch_of(rows, rows);
      const NamedArrays gradients = shared_gradients(group, parallel, model, batch);
      const NamedArrays expected = grad(alone.loss(batch), alone.weights);
      EXPECT_EQ(gradients.names(), expected.names());
      for (const auto& [name, gradient] : gradients)
        EXPECT_TRUE(near(gradient, expected[name], 1e-5)) << name << " on " << rows << " rows";
      model.optimizer.step(gradients);
      alone.optimizer.step(expected);
    }
    for (const auto& [name, weight] : model.weights) {
      EXPECT_TRUE(is_shared(weight)) << name;
      EXPECT_TRUE(near(weight, alone.weights[name], 1e-5)) << name;
    }
  }
}

TEST_F(Ranks, AverageGradientsThatFinishInDifferentOrders) {
  NamedArrays weights;
  for (int i = 0; i < 6; ++i) weights[std::to_string(i)] = zeros({50}).set_requires_grad();
  mpi::DataParallel parallel(group, weights, {.bucket_bytes = 0});
  for (int step = 0; step < 4; ++step) {
    // Each rank takes them in an order of its own, and the last rank leaves out weight 0.
    NDArray loss = zeros({});
    for (const int64_t i : randperm(6, 10 * step + group.rank()).to_vector<int64_t>()) {
      if (i > 0 || !is_last()) loss = loss + sum(weights[std::to_string(i)] * (i + 1.0));
    }
    const NamedArrays gradients = parallel.grad(loss, 1);
    for (int i = 0; i < 6; ++i) {
      const double expected = i > 0 ? i + 1 : 1 - 1.0 / group.size();
      EXPECT_TRUE(near(gradients[std::to_string(i)], full({50}, expected), 1e-6)) << i;
    }
  }
}

TEST_F(Ranks, SendBucketsWhileTheWalkGoesOn) {
  constexpr size_t layers = 24;
  // Listed in neither the order of their use nor its reverse.
  NamedArrays weights;
  for (const int64_t i : randperm(layers, 1).to_vector<int64_t>())
    weights[std::to_string(i)] = seeded({8, 8}, i).set_requires_grad();
  mpi::DataParallel parallel(group, weights, {.bucket_bytes = 512});
  size_t most_early = 0;
  for (int step = 0; step < 20; ++step) {
    NDArray x = seeded({2, 8}, 99);
    for (size_t i = 0; i < layers; ++i) x = tanh(linear(x, weights[std::to_string(i)]));
    parallel.grad(sum(x), 2);
    most_early = std::max(most_early, parallel.traffic().early_buckets);
  }
  if (group.size() == 1) {
    EXPECT_EQ(parallel.traffic().bytes, 0);
    return;
  }
  EXPECT_EQ(parallel.traffic().bytes, layers * 256);
  EXPECT_EQ(parallel.traffic().buckets, layers / 2);
  // The rank that comes last to a step finds all the others' numbers of samples waiting.
  EXPECT_TRUE(group.any(most_early == layers / 2 - 1));
}

TEST_F(Ranks, AverageFinishedGradientsOfEveryFloatingDtype) {
  NamedArrays weights{{"empty", zeros({0})}, {"several messages", zeros({1100000})}};
  for (const DType dtype : {DType::f32, DType::f64, DType::bf16, DType::f16})
    weights[to_string(dtype)] = zeros({3, 5}, dtype);
  mpi::DataParallel parallel(group, weights);
  NamedArrays own;
  for (const auto& [name, weight] : weights)
    own[name] = full(weight.shape(), group.rank() + 0.1, weight.dtype());
  const NamedArrays means = parallel.average(own, group.rank() + 1);
  // A later call must leave those results alone.
  parallel.average(weights, 1);

  const double expected = 2.0 * (group.size() - 1) / 3 + 0.1;
  for (const auto& [name, weight] : weights) {
    const double tolerance = name == "f64" ? 1e-14 : name.ends_with("16") ? 1e-2 : 1e-6;
    EXPECT_TRUE(near(means[name], full(weight.shape(), expected, weight.dtype()), tolerance))
        << name;
    EXPECT_TRUE(is_shared(means[name])) << name;
  }
}

TEST_F(Ranks, KeepRunningStatisticsAlike) {
  const NDArray scale = ones({3}).set_requires_grad();
  NamedArrays statistics{
      {"mean", full({3}, group.rank())}, {"variance", ones({3})}, {"rows", zeros({}, DType::i64)}};
  mpi::DataParallel parallel(group, {{"scale", scale}}, {.statistics = statistics});
  const NDArray mean_alone = zeros({3});
  for (int step = 0; step < 3; ++step) {
    const NDArray batch = seeded({13, 3}, step);
    const NDArray own = group.shard(batch);
    const NDArray y =
        batch_norm_training(own, scale, zeros({3}), statistics["mean"], statistics["variance"]).y;
    statistics["rows"].fill(own.size(0));
    parallel.grad(mean(y * own), own.size(0));
    batch_norm_training(batch, ones({3}), zeros({3}), mean_alone, ones({3}));
  }
  EXPECT_TRUE(near(statistics["mean"], mean_alone, 1e-5));
  EXPECT_FALSE(same(statistics["variance"], ones({3})));
  for (const auto& [name, array] : statistics) EXPECT_TRUE(is_shared(array)) << name;
}

TEST_F(Ranks, WhoseModelsDifferGetAnErrorAndKeepTheirWeights) {
  if (group.size() == 1) return;
  const NDArray own = full({2, 3}, group.rank());
  const NamedArrays usual{{"a", own}, {"b", zeros({4})}};
  const auto differs = [&](const NamedArrays& other, const mpi::DataParallelOptions& options,
                           std::string_view text) {
    const auto start = [&] {
      const mpi::DataParallel parallel(group, is_last() ? other : usual,
                                       is_last() ? options : mpi::DataParallelOptions{});
    };
    return throws(start, "models differ", text);
  };
  EXPECT_TRUE(differs({{"a", own}, {"b", zeros({5})}}, {}, "'b' of f32[5] where rank 0 has"));
  EXPECT_TRUE(differs({{"a", own}, {"b", zeros({4}, DType::f64)}}, {}, "f64[4]"));
  EXPECT_TRUE(differs({{"a", own}, {"c", zeros({4})}}, {}, "'c'"));
  EXPECT_TRUE(differs({{"a", own}}, {}, "rank 0 has the parameter 'b'"));
  EXPECT_TRUE(differs(usual, {.statistics = {{"mean", zeros({1})}}}, "statistic 'mean'"));
  EXPECT_TRUE(differs(usual, {.bucket_bytes = 64}, "buckets of 64 bytes"));
  EXPECT_TRUE(same(own, full({2, 3}, group.rank())));
}

TEST_F(Ranks, AllThrowIfOneFailsInTheMiddleOfItsWalk) {
  NamedArrays weights;
  for (int i = 0; i < 8; ++i) weights[std::to_string(i)] = ones({4}).set_requires_grad();
  NamedArrays statistics{{"mean", zeros({2})}};
  mpi::DataParallel parallel(group, weights, {.statistics = statistics, .bucket_bytes = 0});
  const auto step = [&](bool fails) {
    NDArray x = ones({4});
    for (int i = 0; i < 8; ++i) x = fragile(x * weights[std::to_string(i)], fails && i == 3);
    return parallel.grad(sum(x), 1);
  };
  // The first walk only learns the order of the gradients, and later ones send them.
  for (int round = 0; round < 2; ++round) {
    statistics["mean"].fill(group.rank());
    EXPECT_TRUE(throws([&] { step(is_last()); }, "the gradient broke"));
    EXPECT_TRUE(same(statistics["mean"], full({2}, group.rank())));
    for (const auto& [name, gradient] : step(false)) EXPECT_TRUE(near(gradient, ones({4})));
  }
}

TEST_F(Ranks, AllRefuseWhatOneGetsWrong) {
  const Perceptron model(1);
  mpi::DataParallel parallel(group, model.weights), other(group, model.weights);
  const auto loss = [&] { return model.loss(batch_of(4, 1)); };
  for (int round = 0; round < 2; ++round) {
    EXPECT_TRUE(throws([&] { parallel.grad({}, 0); }, "no rank has a sample"));
    EXPECT_TRUE(throws([&] { parallel.grad(loss(), is_last() ? -1 : 4); }, "0 or more"));
    EXPECT_TRUE(throws([&] { parallel.grad(is_last() ? ones({}) : loss(), 4); }, "grad"));
    NamedArrays gradients = parallel.grad(loss(), 4);
    if (is_last()) gradients["bias"] = zeros({2});
    EXPECT_TRUE(throws([&] { parallel.average(gradients, 4); }, "'bias' must be f32[16]"));
    EXPECT_TRUE(throws([&] { parallel.average({}, is_last() ? 1 : 0); }, "'middle' is missing"));
  }
  if (group.size() > 1) {
    EXPECT_TRUE(throws([&] { (is_last() ? other : parallel).grad(loss(), 4); }, "another object"));
  }
  const auto start = [&](const NamedArrays& weights) {
    return [this, weights] { const mpi::DataParallel made(group, weights); };
  };
  EXPECT_TRUE(throws(start({}), "at least one parameter"));
  EXPECT_TRUE(throws(start({{"a", zeros({2}, DType::i32)}}), "must be floating"));
  EXPECT_TRUE(throws(start({{"a", broadcast_to(zeros({1}), {2})}}), "cannot be written"));
}

TEST_F(Ranks, ResumeBitForBit) {
  const auto train = [&](Perceptron& model, int64_t until) {
    mpi::DataParallel parallel(group, model.weights, {.bucket_bytes = 500});
    for (int64_t step = model.optimizer.steps(); step < until; ++step)
      model.optimizer.step(shared_gradients(group, parallel, model, batch_of(11, step)));
  };
  Perceptron straight(1), stopped(1), resumed(2);
  train(straight, 6);
  train(stopped, 3);
  group.save_checkpoint(folder / "run", {stopped.weights, {&stopped.optimizer}});
  group.load_checkpoint(folder / "run", {resumed.weights, {&resumed.optimizer}});
  train(resumed, 6);
  for (const auto& [name, weight] : straight.weights)
    EXPECT_TRUE(same(resumed.weights[name], weight)) << name;
}

}  // namespace
}  // namespace tenon::testing
