// Sequences of calls in which a layout, a buffer or a cached kernel could leave a trace.

#include <array>

#include "support/observers.hpp"
#include "support/support.hpp"
#include "tenon/tenon.hpp"

namespace tenon::testing {
namespace {

TEST(Sequence, AConvolutionsOutputBehavesAsARowMajorArray) {
  using Step = NDArray (*)(NDArray y);
  const std::vector<Step> steps = {
      [](NDArray y) { return slice(y, 1, 3, 11, 2); },
      [](NDArray y) { return select(y, 0, 1); },
      [](NDArray y) { return reshape(y, {2, -1}); },
      [](NDArray y) { return reshape(y, {2, 17, 16}); },
      [](NDArray y) { return transpose(y, {0, 2, 1, 3}); },
      [](NDArray y) { return borrow(y.mutable_data<float>() + 20, {100}); }};
  const TemporaryFolder folder;
  const NDArray x = seeded({2, 16, 6, 6}, 1);
  const NDArray weight = seeded({17, 16, 3, 3}, 2);
  on_each_backend([&] {
    for (const Arrangement arrangement : arrangements) {
      for (const Step step : steps) {
        const NDArray y = conv(arranged(x, arrangement), weight);
        const NDArray plain = array_of(values_of(y), y.shape());
        EXPECT_EQ(to_string(y), to_string(plain));
        if (step == steps.front()) {
          save_npy(folder / "y.npy", y);
          EXPECT_TRUE(same(load_npy(folder / "y.npy"), plain));
        }
        NDArray view = step(y);
        ASSERT_TRUE(same(view, step(plain)));
        view.fill(7);
        step(plain).fill(7);
        ASSERT_TRUE(same(y, plain));
        ASSERT_TRUE(same(relu(y), relu(plain)));
      }
    }
  });
}

TEST(Sequence, RecycledBuffersLeakNothingIntoPaddedChannels) {
  const NDArray x = seeded({1, 17, 24, 24}, 1);
  const NDArray weight = seeded({17, 17, 3, 3}, 2, DType::f32, -0.1, 0.1);
  const auto chain = [&](NDArray y) {
    for (int layer = 0; layer < 3; ++layer) y = sigmoid(conv(y, weight, {.padding = {1}}));
    return y;
  };
  const NDArray expected = on_reference([&] { return chain(x); });
  on_each_backend([&] {
    for (const Arrangement arrangement : arrangements) {
      Arrays litter;
      for (int64_t size = 64; size < 200'000; size += size / 10) litter.push_back(dirty({size}));
      litter.clear();
      EXPECT_TRUE(near(chain(arranged(x, arrangement)), expected)) << name_of(arrangement);
    }
  });
}

TEST(Sequence, GroupedWeightsSurviveUseSavingAndLoading) {
  const TemporaryFolder folder;
  const NDArray original = seeded({32, 8, 3, 3}, 1);
  on_each_backend([&] {
    NDArray weight = original.copy();
    for (int turn = 0; turn < 2; ++turn) {
      conv(seeded({1, 32, 5, 5}, 2), weight, {.groups = 4});
      save_safetensors(folder / "weights", {{"weight", weight}});
      weight = load_safetensors(folder / "weights").at("weight");
      EXPECT_TRUE(same(weight, original));
    }
  });
}

TEST(Sequence, BatchedMatmulOnViewsWritesEveryElement) {
  const NDArray strided = slice(slice(seeded({6, 5, 18}, 1), 0, 0, 6, 2), 2, 1, 18);
  const NDArray repeated = broadcast_to(transpose(seeded({7, 17}, 2)), {3, 17, 7});
  const NDArray left_repeated = broadcast_to(select(strided, 0, 1), {3, 5, 17});
  for (const NDArray& left : {strided, left_repeated}) {
    const NDArray expected = on_reference([&] { return matmul(left.copy(), repeated.copy()); });
    on_each_backend([&] { EXPECT_TRUE(near(matmul(left, repeated, dirty({3, 5, 7})), expected)); });
  }
}

TEST(Sequence, ASumMayOverwriteOrJoinAnyOfItsTerms) {
  const Shape shape{2, 17, 3};
  on_each_backend([&] {
    for (size_t target = 0; target < 5; ++target) {
      Arrays terms;
      for (int value = 1; value <= 5; ++value) terms.push_back(full(shape, value));
      add_n(terms, terms[target]);
      EXPECT_TRUE(same(terms[target], full(shape, 15))) << "into term " << target;
    }
    const NDArray total = full(shape, 10);
    add_n(Arrays(5, ones(shape)), {total, Request::add});
    EXPECT_TRUE(same(total, full(shape, 15)));
  });
}

TEST(Sequence, EachConvolutionGradientIgnoresTheOthersRequests) {
  const NDArray x = seeded({2, 17, 6, 6}, 1);
  const NDArray weight = seeded({15, 17, 3, 3}, 2);
  const NDArray dy = seeded({2, 15, 4, 4}, 3);
  const std::array requests = {Request::write, Request::add, Request::skip};
  const Scope reference({.backend = Backend::reference});
  const LayerGradients plain = conv_backward(dy, x, weight);
  const Arrays gradients = {plain.x, plain.weight, plain.bias};
  on_each_backend([&] {
    for (size_t choice = 0; choice < 27; ++choice) {
      const std::array picks = {choice % 3, choice / 3 % 3, choice / 9};
      std::array<Output, 3> out;
      for (size_t i = 0; i < 3; ++i) out[i] = {full(gradients[i].shape(), 10), requests[picks[i]]};
      conv_backward(dy, x, weight, {}, {out[0], out[1], out[2]});
      for (size_t i = 0; i < 3; ++i) {
        const Arrays expected = {gradients[i], gradients[i] + 10, full(gradients[i].shape(), 10)};
        EXPECT_TRUE(near(out[i].array, expected[picks[i]])) << "choice " << choice << ", " << i;
      }
    }
  });
}

TEST(Sequence, OneChangeBetweenCallsNeverReusesTheWrongKernel) {
  const Arrays base = {seeded({1, 16, 7, 7}, 1), seeded({16, 16, 3, 3}, 2)};
  const std::vector<std::pair<Arrays, Attributes>> calls = {
      {base, {}},
      {base, {{"stride", {2, 1}}}},
      {base, {{"stride", {1, 2}}}},
      {base, {{"dilation", {1, 2}}}},
      {base, {{"padding", {1, 1}}, {"padding_end", {0, 0}}}},
      {base, {{"padding", {0, 0}}, {"padding_end", {1, 1}}}},
      {base, {{"activation", "relu"}}},
      {base, {{"activation", "clip"}, {"alpha", 0.0}, {"beta", 6.0}}},
      {base, {{"activation", "clip"}, {"alpha", 0.0}, {"beta", 5.0}}},
      {{base[0], base[1], seeded({16}, 3)}, {}},
      {{base[0], base[1], {}, seeded({1, 16, 5, 5}, 4)}, {}},
      {{base[0].astype(DType::bf16), base[1].astype(DType::bf16)}, {}},
      {{base[0].astype(DType::f16), base[1].astype(DType::f16)}, {}},
      {{arranged(base[0], Arrangement::channels_last), base[1]}, {}},
      {{arranged(base[0], Arrangement::blocked_8), base[1]}, {}},
      {{base[0], swap_axes(base[1], 0, 1)}, {}}};
  on_each_backend([&] {
    Arrays cold;
    for (const auto& [inputs, attributes] : calls) {
      clear_cache();
      cold.push_back(call("conv", inputs, attributes)[0]);
    }
    for (size_t turn = 0; turn < 2 * calls.size(); ++turn) {
      const size_t i = turn % calls.size();
      EXPECT_TRUE(same(call("conv", calls[i].first, calls[i].second)[0], cold[i])) << "call " << i;
    }
  });
}

/// Runs a layer twice, so that its weight is packed and reused, against a fresh copy of the weight.
void expect_output_follows(const NDArray& weight, const char* after) {
  const NDArray x = seeded({2, 32, 8, 8}, 1);
  const NDArray rows = seeded({40, 32 * 9}, 2);
  const NDArray fresh = array_of(values_of(weight), weight.shape());
  for (int turn = 0; turn < 2; ++turn) {
    EXPECT_TRUE(near(conv(x, weight), conv(x, fresh))) << "after " << after;
    EXPECT_TRUE(near(linear(rows, flatten(weight)), linear(rows, flatten(fresh)))) << after;
  }
}

TEST(Sequence, TheOutputFollowsEveryChangeOfTheWeights) {
  const Shape shape{32, 32, 3, 3};
  on_each_backend([&] {
    NDArray weight = seeded(shape, 1);
    expect_output_follows(weight, "nothing");
    weight.copy_from(seeded(shape, 2));
    expect_output_follows(weight, "a copy");
    select(weight, 0, 3).fill(1);
    expect_output_follows(weight, "a write through a view");
    weight -= seeded(shape, 3);
    expect_output_follows(weight, "an update in place");
    relu(seeded(shape, 4), {weight, Request::add});
    expect_output_follows(weight, "an addition");

    auto* const pointer = weight.mutable_data<float>();
    expect_output_follows(weight, "taking the pointer");
    pointer[5] = 50;
    expect_output_follows(weight, "a late write through the pointer");
    weight.freeze();
    expect_output_follows(weight, "freezing");
    weight.mutable_data<float>()[6] = 60;
    expect_output_follows(weight, "taking the pointer again");

    for (uint64_t seed = 5; seed < 7; ++seed) {
      weight = {};
      weight = seeded(shape, seed);
      expect_output_follows(weight, "a new array at the old address");
    }
    std::vector<float> memory = weight.to_vector<float>();
    weight = borrow(std::as_const(memory).data(), shape);
    expect_output_follows(weight, "borrowing");
    memory[7] = 70;
    expect_output_follows(weight, "the lender's write");
  });
}

TEST(Sequence, AHundredCallsPrepareOnceAndReorderTheWeightOnce) {
  for (const Backend backend : fast_backends()) {
    const Scope scope({.backend = backend});
    const FreshCache cache;
    const NDArray weight = seeded({32, 32, 3, 3}, 1);
    const uint64_t misses = cache_stats().misses;
    const uint64_t packed = memory_stats().weights_packed;
    for (uint64_t turn = 0; turn < 100; ++turn) conv(seeded({1, 32, 8, 8}, turn), weight);
    EXPECT_EQ(cache_stats().misses - misses, 1U);
    const uint64_t reorders = memory_stats().weights_packed - packed;
    EXPECT_TRUE(reorders == 1 || (reorders == 0 && backend == Backend::native)) << reorders;
  }
}

TEST(Sequence, Bf16IsRightOnAnyCpuAndSaysWhenItIsEmulated) {
  const NDArray x = seeded({1, 32, 8, 8}, 1, DType::bf16);
  const NDArray weight = seeded({32, 32, 3, 3}, 2, DType::bf16);
  const NDArray expected = on_reference([&] { return conv(x, weight); });
  for (const Backend backend : fast_backends()) {
    const Scope scope({.backend = backend, .strict = true});
    const NDArray y = conv(x, weight);
    const bool is_emulated = backend == Backend::native || !system_info().fast_bf16;
    const std::string report = to_string(last_call());
    EXPECT_TRUE(!is_emulated || mentions(report, "f32")) << report;
    EXPECT_TRUE(near(y, expected));
  }
}

}  // namespace
}  // namespace tenon::testing
