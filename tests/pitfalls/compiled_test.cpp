// The known faults again, in compiled functions. Those of sequences are in the file beside it, and
// those of forks, races and resident memory in tests/embedding.

#include <algorithm>
#include <array>
#include <cmath>

#include "support/support.hpp"
#include "tenon/tenon.hpp"

namespace tenon::testing {
namespace {

using Unary = std::function<NDArray(const NDArray&)>;

Compiled compile_unary(const Unary& function, const CompileOptions& options = {}) {
  return compile([=](const Arrays& in) { return function(in[0]); }, options);
}

/// Runs into a dirty array, twice, on every backend.
void expect_gives(const NDArray& x, const Unary& function, const std::vector<double>& expected,
                  double tolerance = 1e-6) {
  const bool is_finite =
      std::ranges::all_of(values_of(x), [](double v) { return std::isfinite(v); });
  on_each_backend([&] {
    const Compiled compiled = compile_unary(function, {.exact_nan = !is_finite});
    const ArraySpec result = compiled.prepare({x}).outputs[0];
    for (int run = 0; run < 2; ++run) {
      const NDArray y = compiled.run({x}, {dirty(result.shape, result.dtype)})[0];
      EXPECT_TRUE(holds(y, expected, tolerance)) << "of " << x;
    }
  });
}

NDArray line(const std::vector<double>& values) { return reshape(array_of(values), {1, 1, -1}); }

Unary pooling(decltype(max_pool) pool, const PoolOptions& options) {
  return [=](const NDArray& x) { return pool(x, options, {}); };
}

TEST(CompiledPitfalls, Pooling) {
  expect_gives(line({-1, -2, -3, -4, -5}), pooling(max_pool, {.kernel = {2}, .ceil_mode = true}),
               {-1, -3, -5});
  expect_gives(line({0, 1, 2, 3, 4}),
               pooling(max_pool, {.kernel = {2}, .padding = {1}, .ceil_mode = true}), {0, 2, 4});
  expect_gives(line({1, 1, 1, 1}),
               pooling(avg_pool, {.kernel = {3}, .stride = {2}, .padding = {1}, .ceil_mode = true}),
               {2.0 / 3, 1, 0.5});
  expect_gives(line({NAN, 1, -INFINITY, -INFINITY}), pooling(max_pool, {.kernel = {2}}),
               {NAN, -INFINITY});
}

TEST(CompiledPitfalls, Convolutions) {
  const NDArray weight = ones({1, 1, 3, 3});
  expect_gives(reshape(arange(0, 25), {1, 1, 5, 5}),
               [&](const NDArray& x) { return conv(x, weight, {.dilation = {2}}); }, {108});
  expect_gives(ones({1, 1, 2, 2}),
               [&](const NDArray& x) {
                 return deconv(x, weight, {.stride = {2}, .padding = {1}, .output_padding = {1}});
               },
               {1, 2, 1, 1, 2, 4, 2, 2, 1, 2, 1, 1, 1, 2, 1, 1});
  const Unary unreached = [](const NDArray& dy) {
    const NDArray dx =
        conv_backward(dy, ones({1, 1, 32, 32}), ones({1, 1, 5, 5}), {.stride = {3}, .padding = {1}})
            .x;
    return concat({select(dx, 2, 31), select(dx, 3, 31)});
  };
  expect_gives(seeded({1, 1, 10, 10}, 1), unreached, std::vector<double>(64), 0);
  const Unary wrong_bias = [](const NDArray& x) {
    const Scope name = Scope::named("stem");
    return conv(x, ones({256, 1, 1}), ones({64}));
  };
  EXPECT_TRUE(throws([&] { compile_unary(wrong_bias)({line({1})}); }, "conv", "bias"));
}

TEST(CompiledPitfalls, Norms) {
  const Unary statistics = [](const NDArray& x) {
    const NDArray zero = select(x, 0, 0) * 0;
    const NDArray variance = zero + 1;
    batch_norm_training(x, {}, {}, zero, variance);
    return concat({zero, variance});
  };
  const Unary training = [](const NDArray& x) { return batch_norm_training(x, {}, {}, {}, {}).y; };
  expect_gives(array_of({1, 2, 3, 4}, {4, 1}), statistics, {0.25, 1.0667}, 1e-4);
  expect_gives(array_of({10001, 10002, 10003, 10004}, {4, 1}), training,
               {-1.342, -0.447, 0.447, 1.342}, 1e-3);
  EXPECT_TRUE(throws([&] { compile_unary(training)({ones({1, 4, 1, 1})}); }, "one value"));
  const NDArray channels = array_of({1, 2, 3}, {1, 3, 1, 1});
  expect_gives(channels, [](const NDArray& x) { return lrn(x, {3, 3, 1}); },
               {1.0 / 6, 2.0 / 15, 3.0 / 14});
  expect_gives(channels, [](const NDArray& x) { return lrn(x, {2, 2, 1}); },
               {1.0 / 6, 1.0 / 7, 3.0 / 10});
}

TEST(CompiledPitfalls, Activations) {
  const Unary soft = [](const NDArray& x) { return softmax(x); };
  expect_gives(array_of({-1e30, -1e30}), soft, {0.5, 0.5});
  expect_gives(array_of({-INFINITY, 0}), soft, {0, 1});
  for (const int64_t length : {1, 2, 15, 16, 17, 100}) {
    expect_gives(full({length}, -INFINITY), soft, std::vector<double>(length, NAN));
  }
  expect_gives(line({NAN, -1}), [](const NDArray& x) { return relu(x); }, {NAN, 0});
  expect_gives(line({NAN, -1}), [](const NDArray& x) { return relu(conv(x, ones({1, 1, 1}))); },
               {NAN, 0});
  expect_gives(line({100}), [](const NDArray& x) { return softplus(x); }, {100});
  expect_gives(
      line({2}), [](const NDArray& x) { return sigmoid_backward(x - 1, sigmoid(x)); }, {0.10499},
      1e-5);
}

TEST(CompiledPitfalls, EmptyAndOverflowingSizes) {
  expect_gives(
      ones({2, 0}), [](const NDArray& x) { return matmul(x, ones({0, 3})); },
      std::vector<double>(6));
  const Unary block = [](const NDArray& x) {
    return max_pool(concat({relu(conv(x, ones({16, 16, 1, 1})) + x), x}, 1), {.kernel = {2}});
  };
  EXPECT_EQ(compile_unary(block)({empty({0, 16, 8, 8})})[0].shape(), (Shape{0, 32, 4, 4}));
  constexpr int64_t huge = int64_t{1} << 32;
  EXPECT_EQ(compile_unary(block)({empty({0, 16, 2, huge})})[0].shape(),
            (Shape{0, 32, 1, huge / 2}));
  const Unary square = [](const NDArray& x) { return x + transpose(x); };
  EXPECT_TRUE(throws([&] { compile_unary(square)({broadcast_to(ones({1}), {huge, 1})}); }, ""));
}

TEST(CompiledPitfalls, RequestsAndViews) {
  for (size_t target = 0; target < 5; ++target) {
    const Unary into_a_term = [=](const NDArray& x) {
      const Arrays terms = {x + 1, x + 2, x + 3, x + 4, x + 5};
      add_n(terms, terms[target]);
      return terms[target];
    };
    expect_gives(zeros({17}), into_a_term, std::vector<double>(17, 15));
  }
  expect_gives(ones({1}),
               [](const NDArray& x) { return add_n(Arrays(5, x), {x * 10, Request::add}); }, {15});
  const Unary batched = [](const NDArray& x) {
    return matmul(slice(x, 2, 0, 4, 2), broadcast_to(array_of({1, 10}, {2, 1}), {2, 2, 1}));
  };
  expect_gives(reshape(arange(0, 8), {2, 1, 4}), batched, {20, 64});
}

TEST(CompiledPitfalls, EachGradientIgnoresTheOthersRequests) {
  const Arrays inputs = {seeded({2, 17, 6, 6}, 1), seeded({15, 17, 3, 3}, 2),
                         seeded({2, 15, 4, 4}, 3)};
  const std::array requests = {Request::write, Request::add, Request::skip};
  for (size_t choice = 0; choice < 27; ++choice) {
    const auto function = [&](const Arrays& in) {
      const Arrays out = {in[0] + 1, in[1] + 1, sum(in[2], {.axes = {0, 2, 3}})};
      conv_backward(in[2], in[0], in[1], {},
                    {{out[0], requests[choice % 3]},
                     {out[1], requests[choice / 3 % 3]},
                     {out[2], requests[choice / 9]}});
      return out;
    };
    const Arrays expected = function(inputs);
    on_each_backend([&] {
      const Arrays results = compile(function)(inputs);
      for (size_t i = 0; i < 3; ++i) EXPECT_TRUE(near(results[i], expected[i])) << choice;
    });
  }
}

TEST(CompiledPitfalls, ADirtyArenaLeaksNothingAndAHundredRunsPrepareOnce) {
  const NDArray x = seeded({1, 17, 12, 12}, 1);
  const NDArray weight = seeded({17, 17, 3, 3}, 2, DType::f32, -0.1, 0.1);
  const Unary chain = [&](NDArray y) {
    for (int layer = 0; layer < 3; ++layer) y = sigmoid(conv(y, weight, {.padding = {1}}));
    return y;
  };
  const NDArray expected = chain(x);
  const Compiled litter = compile_unary([](const NDArray& nan) { return sum(nan * 2); });
  for (const Backend backend : fast_backends()) {
    const Compiled compiled = compile_unary(chain, {{.backend = backend}});
    for (const Arrangement arrangement : arrangements) {
      litter({dirty({1 << 20})});
      EXPECT_TRUE(near(compiled({arranged(x, arrangement)})[0], expected)) << name_of(arrangement);
    }
    const uint64_t misses = cache_stats().misses;
    const uint64_t packed = memory_stats().weights_packed;
    for (int run = 0; run < 100; ++run) compiled({x});
    EXPECT_EQ(cache_stats().misses, misses);
    EXPECT_EQ(memory_stats().weights_packed, packed);
  }
}

TEST(CompiledPitfalls, TheOutputFollowsAnOptimiser) {
  const NDArray x = seeded({1, 32, 8, 8}, 1);
  const NDArray weight = seeded({32, 32, 3, 3}, 2).set_requires_grad(true);
  const Compiled compiled = compile_unary([&](const NDArray& in) { return conv(in, weight); });
  Sgd optimizer({{"weight", weight}}, 0.1);
  for (int step = 0; step < 3; ++step) {
    const NDArray y = conv(x, weight);
    EXPECT_TRUE(near(compiled({x})[0], y));
    optimizer.step({{"weight", grad(sum(y), {weight})[0]}});
  }
}

TEST(CompiledPitfalls, DenormalsAreFlushedOnlyOnRequest) {
  const NDArray x = full({4, 32, 16, 16}, 1e30);
  const NDArray weight = full({32, 32, 1, 1}, 1e-40);
  for (const Backend backend : fast_backends()) {
    const Compiled compiled = compile_unary([&](const NDArray& in) { return conv(in, weight); });
    for (const bool flush : {true, false, true}) {
      const Scope scope({.backend = backend, .threads = 2, .flush_denormals = flush});
      EXPECT_TRUE(holds(compiled({x})[0], values_of(full(x.shape(), flush ? 0 : 32e-10)), 1e-12));
      const volatile float tiny = 1e-40F;
      EXPECT_GT(tiny * 1e30F, 0) << "the caller's mode was not restored";
    }
  }
}

TEST(CompiledPitfalls, Bf16IsRightOnAnyCpuAndSaysWhenItIsEmulated) {
  const NDArray x = seeded({1, 32, 8, 8}, 1, DType::bf16);
  const NDArray weight = seeded({32, 32, 3, 3}, 2, DType::bf16);
  const Compiled compiled = compile_unary([&](const NDArray& in) { return conv(in, weight); });
  const NDArray expected = conv(x.astype(DType::f32), weight.astype(DType::f32));
  on_each_backend([&](Backend backend) {
    const Profiler profiler;
    const NDArray y = compiled({x})[0];
    const auto& calls = profiler.calls();
    const auto layer = std::ranges::find(calls, "conv", &CallReport::op);
    ASSERT_TRUE(layer != calls.end());
    EXPECT_EQ(layer->inputs.starts_with("f32"), !system_info().fast_bf16) << layer->inputs;
    if (system_info().fast_bf16 && backend == Backend::native) {
      EXPECT_TRUE(mentions(layer->implementation, "f32"));
    }
    EXPECT_TRUE(near(y, expected.astype(DType::bf16)));
  });
}

}  // namespace
}  // namespace tenon::testing
