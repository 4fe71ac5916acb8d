// Faults that users have met in convolutions, matrix products and attention.

#include <array>
#include <cmath>

#include "support/support.hpp"
#include "tenon/tenon.hpp"

namespace tenon::testing {
namespace {

TEST(LinearPitfalls, DilationCountsFromOne) {
  on_each_backend([] {
    const NDArray x = reshape(arange(0, 25), {1, 1, 5, 5});
    EXPECT_TRUE(holds(conv(x, ones({1, 1, 3, 3}), {.dilation = {2}}), {108}));
  });
}

TEST(LinearPitfalls, InputThatNoWindowReachesGetsZeroGradient) {
  on_each_backend([] {
    for (const Arrangement arrangement : arrangements) {
      const NDArray to = arranged(dirty({2, 3, 32, 32}), arrangement);
      conv_backward(seeded({2, 17, 10, 10}, 3), seeded({2, 3, 32, 32}, 1), seeded({17, 3, 5, 5}, 2),
                    {.stride = {3}, .padding = {1}}, {.x = to});
      EXPECT_TRUE(same(select(to, 2, 31), zeros({2, 3, 32})));
      EXPECT_TRUE(same(select(to, 3, 31), zeros({2, 3, 32})));
    }
  });
}

TEST(LinearPitfalls, WeightGradientOfAnInputNarrowerThanTheStride) {
  on_each_backend([] {
    const NDArray x = ones({2, 64, 3, 1}, DType::bf16);
    const NDArray weight = ones({16, 4, 2, 2}, DType::bf16);
    const ConvOptions options{.stride = {1, 2}, .padding = {0, 1}, .groups = 16};
    const NDArray gradient =
        conv_backward(ones({2, 16, 2, 1}, x.dtype()), x, weight, options).weight;
    EXPECT_TRUE(same(gradient, broadcast_to(array_of({0, 4}, {2}, x.dtype()), weight.shape())));
  });
}

TEST(LinearPitfalls, OutputPaddingHoldsValues) {
  on_each_backend([] {
    const NDArray y = deconv(ones({1, 1, 2, 2}), ones({1, 1, 3, 3}),
                             {.stride = {2}, .padding = {1}, .output_padding = {1}});
    EXPECT_TRUE(holds(y, {1, 2, 1, 1, 2, 4, 2, 2, 1, 2, 1, 1, 1, 2, 1, 1}));
  });
}

TEST(LinearPitfalls, SumOfNoProductsIsZero) {
  on_each_backend([] {
    EXPECT_TRUE(same(matmul(zeros({2, 0}), zeros({0, 3}), dirty({2, 3})), zeros({2, 3})));
    EXPECT_TRUE(holds(linear(zeros({2, 0}), zeros({2, 0}), array_of({1, 2})), {1, 2, 1, 2}));
  });
}

TEST(LinearPitfalls, BatchedMatmulReadsViewsInPlaceAndWritesEverything) {
  const NDArray heads = swap_axes(seeded({2, 17, 3, 17}, 1), 1, 2);
  const Arrays operands = {heads, swap_axes(heads, 2, 3),
                           slice(slice(seeded({2, 6, 17, 40}, 2), 1, 0, 6, 2), 3, 5, 22),
                           broadcast_to(seeded({17, 17}, 3), {2, 3, 17, 17}),
                           broadcast_to(seeded({2, 1, 17, 17}, 4), {2, 3, 17, 17})};
  for (const NDArray& a : operands) {
    for (const NDArray& b : operands) {
      const NDArray expected = on_reference([&] { return matmul(a.copy(), b.copy()); });
      on_each_backend([&](Backend backend) {
        const NDArray y = matmul(a, b, dirty({2, 3, 17, 17}));
        EXPECT_TRUE(backend == Backend::reference || last_call().bytes_reordered == 0);
        EXPECT_TRUE(near(y, expected));
      });
    }
  }
}

TEST(LinearPitfalls, MatmulTakesOperandsThatRepeatWithinAMatrix) {
  const NDArray a = broadcast_to(seeded({5}, 1), {4, 5});
  const NDArray b = broadcast_to(seeded({5, 1}, 2), {5, 3});
  const NDArray expected = on_reference([&] { return matmul(a.copy(), b.copy()); });
  on_each_backend([&] { EXPECT_TRUE(near(matmul(a, b), expected)); });
}

TEST(LinearPitfalls, TransposedWeightIsPackedOnce) {
  const NDArray x = seeded({9, 70}, 1);
  const NDArray stored = seeded({70, 33}, 2);
  on_each_backend([&] {
    EXPECT_TRUE(near(linear(x, transpose(stored)), matmul(x, stored)));
    const uint64_t packed = memory_stats().weights_packed;
    linear(x, transpose(stored));
    EXPECT_EQ(memory_stats().weights_packed, packed);
  });
}

struct LinearCase {
  NDArray x;
  NDArray weight;
  NDArray dy;
  std::function<LayerGradients(const LinearCase&, const LayerGradientOutputs&)> backward;
};

std::vector<LinearCase> layers() {
  return {{seeded({2, 17, 7, 7}, 1), seeded({15, 17, 3, 3}, 2), seeded({2, 15, 4, 4}, 3),
           [](const LinearCase& in, const LayerGradientOutputs& out) {
             return conv_backward(in.dy, in.x, in.weight, {{2}, {1}}, out);
           }},
          {seeded({2, 15, 4, 4}, 4), seeded({15, 17, 3, 3}, 5), seeded({2, 17, 7, 7}, 6),
           [](const LinearCase& in, const LayerGradientOutputs& out) {
             return deconv_backward(in.dy, in.x, in.weight, {{2}, {1}}, out);
           }},
          {seeded({2, 3, 17}, 7), seeded({15, 17}, 8), seeded({2, 3, 15}, 9),
           [](const LinearCase& in, const LayerGradientOutputs& out) {
             return linear_backward(in.dy, in.x, in.weight, out);
           }}};
}

Arrays reference_gradients(const LinearCase& layer) {
  const Scope scope({.backend = Backend::reference});
  const LayerGradients gradients = layer.backward(layer, {});
  return {gradients.x, gradients.weight, gradients.bias};
}

TEST(LinearPitfalls, EachGradientIsIndependentOfTheOtherRequests) {
  constexpr std::array requests{Request::write, Request::add, Request::skip};
  for (const LinearCase& layer : layers()) {
    const Arrays expected = reference_gradients(layer);
    on_each_backend([&] {
      for (int choice = 0; choice < 27; ++choice) {
        const std::array how{requests[choice % 3], requests[choice / 3 % 3], requests[choice / 9]};
        std::vector<Output> to;
        for (size_t i = 0; i < 3; ++i) to.emplace_back(seeded(expected[i].shape(), 10), how[i]);
        layer.backward(layer, {to[0], to[1], to[2]});
        for (size_t i = 0; i < 3; ++i) {
          NDArray wanted = how[i] == Request::write ? expected[i] : seeded(expected[i].shape(), 10);
          if (how[i] == Request::add) wanted = add(wanted, expected[i]);
          EXPECT_TRUE(near(to[i].array, wanted)) << "gradient " << i << " of choice " << choice;
        }
      }
    });
  }
}

TEST(LinearPitfalls, GradientsMayOverwriteTheirInputs) {
  on_each_backend([] {
    for (const LinearCase& layer : layers()) {
      const Arrays expected = reference_gradients(layer);
      layer.backward(layer, {.x = layer.x, .weight = layer.weight});
      EXPECT_TRUE(near(layer.x, expected[0]));
      EXPECT_TRUE(near(layer.weight, expected[1]));
    }
  });
}

TEST(LinearPitfalls, RefusedBackwardPassWritesNothing) {
  for (LinearCase layer : layers()) {
    const NDArray x = ones(layer.x.shape());
    const NDArray weight = ones(layer.weight.shape());
    EXPECT_TRUE(throws([&] { layer.backward(layer, {x, weight, ones({2})}); }, "dbias"));
    EXPECT_TRUE(throws([&] { layer.backward(layer, {x, Request::add}); }, "needs an array"));
    layer.dy = layer.x;
    EXPECT_TRUE(throws([&] { layer.backward(layer, {x, weight}); }, "_backward", "dy"));
    EXPECT_TRUE(same(x, ones(x.shape())));
    EXPECT_TRUE(same(weight, ones(weight.shape())));
  }
}

TEST(LinearPitfalls, DivergedTrainingStaysOffTheReference) {
  const NDArray x = seeded({2, 17, 20, 20}, 1);
  const NDArray weight = full({17, 17, 3, 3}, NAN);
  for (const Backend backend : fast_backends()) {
    const Scope scope({.backend = backend, .check = true, .strict = true});
    const NDArray y = conv(x, weight, {.padding = {1}});
    const LayerGradients gradients = conv_backward(y, x, weight, {.padding = {1}});
    EXPECT_TRUE(same(gradients.weight, weight));
  }
}

TEST(LinearPitfalls, HeadsOfOneProjectionAreNeverCopied) {
  const NDArray merged = transpose(seeded({2, 33, 3, 4, 16}, 1), {2, 0, 3, 1, 4});
  const NDArray mask = broadcast_to(seeded({2, 1, 1, 33}, 2), {2, 1, 33, 33});
  const auto attend = [&] {
    return attention(select(merged, 0, 0), select(merged, 0, 1), select(merged, 0, 2), mask);
  };
  const NDArray y = attend();
  EXPECT_EQ(last_call().bytes_reordered, 0);
  EXPECT_TRUE(y.has_layout(Layout::ordered(y.shape(), {0, 2, 1, 3})));
  EXPECT_TRUE(near(y, on_reference(attend)));
}

TEST(LinearPitfalls, AttentionSurvivesTilesOfHiddenKeys) {
  // The first query sees no key, and the others only the last.
  const NDArray value = seeded({1, 1, 600, 3}, 1);
  const NDArray mask = full({2, 600}, -INFINITY);
  select(select(mask, 0, 1), 0, 599).fill(-1e30);
  on_each_backend([&] {
    const NDArray y = attention(seeded({1, 1, 2, 3}, 2), value, value, mask);
    EXPECT_TRUE(holds(select(y, 2, 0), {0, 0, 0}));
    EXPECT_TRUE(near(select(y, 2, 1), select(value, 2, 599)));
  });
}

TEST(LinearPitfalls, AttentionMemoryIsLinearInLength) {
  constexpr size_t length = 2048;
  const NDArray x = seeded({1, 1, length, 4}, 1);
  const Scope scope({.threads = 1, .check = false});
  release_memory();
  const size_t before = memory_stats().peak_bytes;
  attention_backward(attention(x, x, x), x, x, x, {});
  EXPECT_LT(memory_stats().peak_bytes - before, length * length);
}

}  // namespace
}  // namespace tenon::testing
