#include <algorithm>
#include <cfloat>
#include <cmath>
#include <cstdlib>

#include "support/support.hpp"
#include "tenon/tenon.hpp"

// CTest also runs these with oneDNN held to AVX2 and to plain AVX-512, where bf16 must be f32,
// and with TENON_FORCE_BF16, which lowers calls on any CPU.

namespace tenon::testing {
namespace {

constexpr Settings bf16{.precision = Precision::bf16};
const char* const forcing = std::getenv("TENON_FORCE_BF16");
const bool in_hardware = system_info().fast_bf16;
const bool is_lowered = in_hardware || (forcing != nullptr && std::string_view(forcing) == "1");
const DType low = is_lowered ? DType::bf16 : DType::f32;
const double tolerance = is_lowered ? 3e-2 : 1e-4;
/// An Intel CPU that has AMX, but may not use it.
const bool has_slow_products =
    system_info().cpu.starts_with("Intel") && system_info().onednn.ends_with("(avx10_1_512)");

/// The operators of one warm run, each with the dtype of its first input.
std::string typed_steps(const Compiled& compiled, const Arrays& inputs) {
  compiled.prepare(inputs);
  const Profiler profiler;
  compiled(inputs);
  std::string steps;
  for (const CallReport& call : profiler.calls()) {
    steps +=
        (steps.empty() ? "" : " ") + call.op + ":" + call.inputs.substr(0, call.inputs.find('['));
  }
  return steps;
}

int64_t casts_in(const Profiler& profiler) {
  return std::ranges::count(profiler.calls(), "copy", &CallReport::op);
}

struct Network {
  NDArray operator()(const Arrays& in) const {
    NDArray x;
    {
      const Scope stem = Scope::named("stem");
      {
        const Scope layer = Scope::named("conv");
        x = conv(in[0], first, {.padding = {1}});
      }
      const Scope activation = Scope::named("relu");
      x = relu(x);
    }
    const Scope body = Scope::named("body");
    x = max_pool(x, {.kernel = {2}});
    x = relu(conv(x, second, {.padding = {1}}) + x);
    return softmax(linear(flatten(global_avg_pool(x)), last));
  }

  NDArray first = randn({17, 3, 3, 3}, 1) * 0.2;
  NDArray second = randn({17, 17, 3, 3}, 2) * 0.1;
  NDArray last = randn({5, 17}, 3) * 0.2;
};

const Arrays image = {randn({2, 3, 8, 8}, 4)};

TEST(Bf16, SaysOnceWhenTheCpuLacksIt) {
  std::vector<std::string> lines;
  set_log_handler([&](std::string_view line) { lines.emplace_back(line); });
  const Network network;
  compile(network, {.settings = bf16})(image);
  const Scope scope(bf16);
  network(image);
  set_log_handler({});
  const bool is_silent = is_lowered && (in_hardware ? !has_slow_products : !has_onednn());
  ASSERT_EQ(lines.size(), is_silent ? 0 : 1);
  if (is_silent) return;
  EXPECT_TRUE(mentions(lines[0], in_hardware  ? "more slowly than f32"
                                 : is_lowered ? "no bf16 instructions"
                                              : "AVX512-BF16 or AMX"));
}

TEST(Bf16, AProgramCastsOnlyAtItsEnds) {
  const Network network;
  const Compiled lowered = compile(network, {.settings = bf16});
  EXPECT_EQ(typed_steps(lowered, image),
            is_lowered ? "copy:f32 conv:bf16 max_pool:bf16 conv:bf16 adaptive_avg_pool:bf16 "
                         "linear:bf16 copy:bf16 softmax:f32"
                       : typed_steps(compile(network), image));
  for (const bool fuse : {true, false}) {
    const Compiled compiled = compile(network, {.settings = bf16, .fuse = fuse});
    const NDArray expected = network(image);
    const Scope checked({.check = true});
    EXPECT_TRUE(near(compiled(image)[0], expected, tolerance));
    EXPECT_EQ(typed_steps(compiled, image).find("conv:bf16") != std::string::npos, is_lowered);
  }
}

TEST(Bf16, NamedCallsStayInF32) {
  const Network network;
  for (const char* name : {"stem", "stem/conv", "stem/relu", "stem/conv+stem/relu"}) {
    const Compiled compiled = compile(network, {.settings = bf16, .keep_f32 = {name}});
    EXPECT_TRUE(near(compiled(image)[0], network(image), tolerance)) << name;
    if (!is_lowered) continue;
    const std::string steps = typed_steps(compiled, image);
    EXPECT_EQ(steps.substr(0, steps.find(' ')).find("copy"), std::string::npos) << steps;
    EXPECT_TRUE(mentions(steps, "copy:f32 conv:bf16 adaptive_avg_pool:bf16")) << name;
  }
  for (const char* name : {"ste", "stem/conv+head", ""}) {
    const Compiled compiled = compile(network, {.settings = bf16, .keep_f32 = {name}});
    EXPECT_TRUE(throws([&] { compiled(image); }, "keep_f32", "is named")) << name;
  }
}

TEST(Bf16, TheLowestFloatStillMasks) {
  const NDArray x = randn({1, 2, 3, 8}, 1);
  const NDArray mask =
      from_vector<float>({0, 0, -FLT_MAX, -FLT_MAX, -FLT_MAX, -FLT_MAX, 0, 0, 0}, {3, 3});
  const std::function<NDArray(const Arrays&)> functions[] = {
      [](const Arrays& in) { return attention(in[0], in[0], in[0], in[1]); },
      [](const Arrays& in) { return softmax(matmul(in[0], swap_axes(in[0], 2, 3)) + in[1]); }};
  for (const auto& function : functions) {
    const NDArray expected = function({x, mask});
    EXPECT_TRUE(near(compile(function, {.settings = bf16})({x, mask})[0], expected, tolerance));
    const Scope scope(bf16);
    EXPECT_TRUE(near(function({x, mask}).astype(DType::f32), expected, tolerance));
  }
}

TEST(Bf16, AProgramKeepsConstantsThatWouldTurnInfinite) {
  const NDArray weight = randn({4, 4}, 1);
  const NDArray lowest = full({4, 4}, -FLT_MAX);
  const std::function<NDArray(const Arrays&)> functions[] = {
      [&](const Arrays& in) { return softmax(matmul(in[0], in[0]) + lowest); },
      [&](const Arrays& in) { return softmax(linear(in[0], weight) - FLT_MAX); },
      [&](const Arrays& in) { return sigmoid(relu(linear(in[0], weight)) * -FLT_MAX); },
      [&](const Arrays& in) {
        return softmax(pad(linear(in[0], weight), {.padding = {1, 0}, .value = -FLT_MAX}));
      }};
  const Arrays x = {randn({4, 4}, 2)};
  for (const auto& function : functions) {
    EXPECT_TRUE(near(compile(function, {.settings = bf16})(x)[0], function(x), tolerance));
  }
}

TEST(Bf16, OtherDtypesAndGivenOutputsAreLeftAlone) {
  const NDArray x = randn({4, 4}, 1);
  const NDArray expected = matmul(x, x);
  const Scope scope(bf16);
  EXPECT_EQ(matmul(x, x).dtype(), low);
  EXPECT_EQ(matmul(x.astype(DType::f64), x.astype(DType::f64)).dtype(), DType::f64);
  EXPECT_EQ(relu(x).dtype(), DType::f32);
  EXPECT_EQ(sum(matmul(x, x)).dtype(), DType::f32);
  EXPECT_TRUE(near(matmul(x, x, empty({4, 4})), expected));
  EXPECT_TRUE(throws([&] { matmul(x, x.astype(DType::f16)); }, "f16", "f32"));
}

TEST(Bf16, AWeightIsCastOncePerWrite) {
  const NDArray x = randn({3, 16}, 1).astype(low);
  NDArray weight = randn({8, 16}, 2);
  const auto follows = [&](int64_t casts) {
    const NDArray expected = linear(x.astype(DType::f32), weight.copy());
    NDArray y;
    {
      const Scope scope(bf16);
      const Profiler profiler;
      y = linear(x, weight);
      EXPECT_EQ(casts_in(profiler), is_lowered ? casts : 0);
      if (casts == 0) {
        // An f32 kernel has x widened and y narrowed, but the weight is never read again.
        const int64_t widened = is_lowered && !in_hardware ? 2 * x.size() + 4 * y.size() : 0;
        EXPECT_EQ(profiler.calls().back().bytes_reordered, widened);
      }
    }
    EXPECT_TRUE(near(y.astype(DType::f32), expected, tolerance));
  };
  follows(1);
  follows(0);
  select(weight, 0, 2).fill(3);
  follows(1);
  float* const elements = weight.mutable_data<float>();
  follows(1);
  elements[5] = 40;
  follows(1);
}

TEST(Bf16, MasterWeightsGetF32Gradients) {
  Arrays weights = {randn({8, 3, 3, 3}, 1) * 0.2, ones({8}), zeros({8}), randn({4, 8}, 2)};
  for (NDArray& weight : weights) weight.set_requires_grad(true);
  const NDArray labels = from_vector<int64_t>({1, 3});
  const auto gradients = [&] {
    NDArray x = conv(image[0], weights[0]);
    x = silu(group_norm(x, weights[1], weights[2], {.groups = 2}));
    const NDArray features = flatten(global_avg_pool(x));
    const NDArray logits = linear(features, weights[3]) + linear(features * 2.0, weights[3]);
    const NDArray loss = cross_entropy(logits, labels);
    EXPECT_EQ(loss.dtype(), DType::f32);
    return grad(loss, weights);
  };
  const Arrays expected = gradients();
  for (int round = 0; round < 2; ++round) {
    const Scope scope(bf16);
    const Arrays actual = gradients();
    for (size_t i = 0; i < actual.size(); ++i) {
      EXPECT_TRUE(near(actual[i], expected[i], tolerance)) << i;
    }
  }
}

/// The calls of a convolution of bf16 arrays and its gradients, each checked against the reference.
std::vector<CallReport> convolution_calls(const NDArray& x, bool training) {
  Arrays in{x.astype(DType::bf16), seeded({64, 64, 3, 3}, 2, DType::bf16),
            seeded({64}, 3, DType::bf16)};
  for (NDArray& array : in) array.set_requires_grad(training);
  const NDArray dy = seeded(x.shape(), 4, DType::bf16);
  const Scope checked({.threads = 2, .check = true});
  const Profiler profiler;
  const NDArray y = conv(in[0], in[1], in[2], {.padding = {1}});
  if (training) grad(y, in, {.output_gradient = dy});
  std::vector<CallReport> calls = profiler.calls();
  std::erase_if(calls, [](const CallReport& call) { return !call.op.starts_with("conv"); });
  EXPECT_EQ(calls.size(), training ? 3 : 1);
  return calls;
}

TEST(Bf16, TrainingUsesWinogradUnlessThereIsAmx) {
  const bool has_amx = system_info().onednn.find("amx") != std::string::npos;
  const NDArray x = seeded({6, 64, 20, 21}, 1);
  for (const CallReport& call : convolution_calls(x, true)) {
    EXPECT_EQ(call.implementation == "winograd:F(7,3)", !has_amx) << to_string(call);
  }
  const Scope direct({.winograd = false});
  for (const CallReport& call : convolution_calls(slice(x, 0, 0, 1), true)) {
    EXPECT_FALSE(mentions(call.implementation, "winograd"));
  }
}

TEST(Bf16, InferenceAsksOnednnBeforeWinograd) {
  const NDArray x = seeded({6, 64, 20, 21}, 1, DType::bf16);
  EXPECT_EQ(convolution_calls(x, false)[0].implementation.starts_with("winograd"),
            !in_hardware || has_slow_products);

  const Arrays in{x, seeded({64, 64, 3, 3}, 2, DType::bf16), seeded({64}, 3, DType::bf16), x};
  const Scope native({.backend = Backend::native, .threads = 2, .check = true});
  for (const std::string_view activation : {"relu", "silu"}) {
    call("conv", in, {{"padding", {1}}, {"activation", std::string(activation)}});
    const std::string ran = last_call().implementation;
    EXPECT_TRUE(mentions(ran, "winograd"));
    EXPECT_EQ(ran.ends_with(" in f32"), activation == "silu") << ran;
  }
}

TEST(Bf16, LargeLayersRunInF32WhereThatIsFasterUnlessOnednnIsAskedFor) {
  const NDArray weight = seeded({64, 64}, 1, DType::bf16);
  const auto runs_in_f32 = [&](int64_t rows, Backend backend) {
    const Scope checked({.backend = backend, .check = true});
    EXPECT_EQ(linear(seeded({rows, 64}, 2, DType::bf16), weight).dtype(), DType::bf16);
    return last_call().implementation.ends_with(" in f32");
  };
  EXPECT_EQ(runs_in_f32(64, Backend::automatic), !in_hardware || has_slow_products);
  EXPECT_EQ(mentions(to_string(last_call()), "more slowly than f32"), has_slow_products);
  EXPECT_EQ(runs_in_f32(1, Backend::automatic), !in_hardware);
  EXPECT_EQ(runs_in_f32(64, Backend::onednn), !in_hardware);
}

TEST(Bf16, ANanKeepsAConvolutionFromWinograd) {
  const NDArray x = seeded({6, 64, 20, 21}, 1);
  slice(reshape(x, {-1}), 0, 40, 41).fill(NAN);
  for (const CallReport& call : convolution_calls(x, true)) {
    if (call.op == "conv_backward_data") continue;
    EXPECT_FALSE(mentions(call.implementation, "winograd")) << call.op;
  }
}

TEST(Bf16, PoolingGradientsAreSummedInF32AndRoundedOnce) {
  const std::pair<Shape, Attributes> poolings[] = {
      {{3, 17, 31, 9}, {{"kernel", {3}}, {"stride", {2}}, {"padding", {1}}}},
      {{1, 130, 23, 40}, {{"kernel", {5}}, {"stride", {1}}}},
      {{2, 5, 41, 7}, {{"kernel", {2}}, {"stride", {6}}}},
      {{2, 3, 30, 8}, {{"kernel", {3}}, {"stride", {1}}, {"padding", {4}}, {"dilation", {3}}}},
      {{1, 4, 12, 3}, {{"kernel", {2}}, {"stride", {1}}, {"padding", {3}}}},
      {{1, 16, 11, 6, 5}, {{"kernel", {2, 3, 2}}, {"stride", {1}}, {"padding", {1}}}},
      {{2, 15, 35}, {{"kernel", {4}}, {"stride", {3}}}}};
  const Scope native({.backend = Backend::native, .threads = 2});
  for (const auto& pooling : poolings) {
    const Shape& shape = pooling.first;
    for (const char* op : {"max_pool", "avg_pool"}) {
      SCOPED_TRACE(op + to_string(shape));
      const auto gradient = [&](DType dtype) {
        const auto input = [&](const Shape& size, uint64_t seed) {
          return arranged(seeded(size, seed, DType::bf16).astype(dtype),
                          Arrangement::channels_last);
        };
        NDArray x = input(shape, 1);
        x.set_requires_grad(true);
        const NDArray y = call(op, {x}, pooling.second)[0];
        const NDArray dy = input(y.shape(), 2);
        const Profiler profiler;
        const NDArray result = grad(y, {x}, {.output_gradient = dy})[0];
        EXPECT_EQ(profiler.calls().front().implementation, "pool:channels_last");
        return result.astype(DType::bf16);
      };
      EXPECT_TRUE(same(gradient(DType::bf16), gradient(DType::f32)));
    }
  }
}

}  // namespace
}  // namespace tenon::testing
