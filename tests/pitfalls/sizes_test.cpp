// Arrays with no element, and with more than an integer can count.

#include "support/support.hpp"
#include "tenon/tenon.hpp"

namespace tenon::testing {
namespace {

TEST(Sizes, AnEmptySumOfProductsIsZero) {
  on_each_backend([] {
    EXPECT_TRUE(same(matmul(ones({2, 0}), ones({0, 3}), dirty({2, 3})), zeros({2, 3})));
    EXPECT_TRUE(holds(linear(ones({2, 0}), ones({1, 0}), array_of({5})), {5, 5}));
    EXPECT_TRUE(holds(sum(ones({0, 2}), {.axes = {0}}), {0, 0}));
  });
}

TEST(Sizes, AResultBeyondAllMemoryIsRefusedBeforeItsKernelIsBuilt) {
  const ResizeOptions absurd{.size = {int64_t{1} << 31, 1 << 20}, .mode = Interpolation::cubic};
  on_each_backend([&] {
    EXPECT_TRUE(throws([&] { resize(ones({1, 1, 4, 4}), absurd); }, "exceeds the machine's"));
  });
}

TEST(Sizes, AnEmptyBatchGivesAnEmptyResultOfTheRightShape) {
  const NDArray x = empty({0, 16, 8, 8});
  const NDArray channels = ones({16});
  on_each_backend([&] {
    const Scope strict({.check = true, .strict = true});
    const std::vector<std::pair<NDArray, Shape>> results = {
        {conv(x, ones({4, 16, 3, 3})), {0, 4, 6, 6}},
        {deconv(x, ones({16, 4, 3, 3})), {0, 4, 10, 10}},
        {linear(flatten(x), ones({5, 1024})), {0, 5}},
        {matmul(x, x), x.shape()},
        {max_pool(x, {.kernel = {2}}), {0, 16, 4, 4}},
        {avg_pool(x, {.kernel = {2}}), {0, 16, 4, 4}},
        {global_avg_pool(x), {0, 16, 1, 1}},
        {batch_norm(x, channels, channels, channels, channels), x.shape()},
        {layer_norm(x, {}, {}), x.shape()},
        {lrn(x), x.shape()},
        {softmax(x, 1), x.shape()},
        {relu(x) + x * 2, x.shape()},
        {add_n({x, x, x}), x.shape()},
        {concat({x, x}, -3), {0, 32, 8, 8}},
        {concat({x, ones({1, 16, 8, 8})}), {1, 16, 8, 8}},
        {pad(x, {.padding = {1, 1}}), {0, 16, 10, 10}},
        {mean(x, {.axes = {2, 3}}), {0, 16}},
        {argmax(x, {.axes = {1}}), {0, 8, 8}},
        {upsample(x, 2), {0, 16, 16, 16}},
        {transpose(x).astype(DType::bf16), {8, 8, 16, 0}}};
    for (size_t i = 0; i < results.size(); ++i) {
      EXPECT_EQ(results[i].first.shape(), results[i].second) << "result " << i;
    }
  });
}

TEST(Sizes, AnEmptyBatchHasZeroWeightGradients) {
  on_each_backend([] {
    const NDArray weight = ones({4, 16, 3, 3}).set_requires_grad(true);
    const NDArray y = conv(empty({0, 16, 8, 8}), weight);
    EXPECT_TRUE(same(grad(sum(y), {weight})[0], zeros(weight.shape())));
  });
}

constexpr int64_t huge = int64_t{1} << 32;

TEST(Sizes, BeyondThirtyTwoBitsAreKept) {
  const NDArray wide = broadcast_to(array_of({1, 2}), {huge, 2});
  EXPECT_EQ(wide.size(), 2 * huge);
  EXPECT_TRUE(holds(select(wide, 0, huge - 1), {1, 2}));
  EXPECT_EQ(slice(wide, 0, 1, INT64_MAX).shape(), (Shape{huge - 1, 2}));
  EXPECT_TRUE(mentions(to_string(wide), "[4294967296, 2]"));
  on_each_backend([] {
    EXPECT_EQ(relu(empty({0, huge})).shape(), (Shape{0, huge}));
    EXPECT_EQ(conv(empty({0, 1, huge + 2}), ones({1, 1, 3})).shape(), (Shape{0, 1, huge}));
  });
}

TEST(Sizes, AStrideFarBeyondTheInputLeavesOneWindow) {
  const NDArray x = seeded({1, 32, 3, 3}, 1).set_requires_grad(true);
  const NDArray weight = seeded({32, 32, 2, 2}, 2).set_requires_grad(true);
  const auto results = [&](int64_t stride) {
    const PoolOptions window{.kernel = {2}, .stride = {stride}};
    const NDArray y =
        conv(x, weight, {.stride = {stride}}) + max_pool(x, window) + avg_pool(x, window);
    const Arrays gradients = grad(sum(y), {x, weight});
    return concat({flatten(y, 0), flatten(gradients[0], 0), flatten(gradients[1], 0)});
  };
  on_each_backend([&] {
    for (const int64_t stride : {huge >> 16, huge >> 8, huge + 1}) {
      EXPECT_TRUE(near(results(stride), results(2))) << stride;
    }
  });
}

TEST(Sizes, ThatOverflowAreRefused) {
  const NDArray x = ones({1, 1, 4, 4});
  const NDArray tall = broadcast_to(ones({1, 1}), {huge, 1});
  const NDArray longest = broadcast_to(ones({1}, DType::u8), {int64_t{1} << 59});
  const std::vector<std::function<void()>> calls = {
      [] { empty({huge, huge}); },
      [] { empty({int64_t{1} << 62}); },
      [] { empty({int64_t{1} << 58}); },
      [] { arange(0, 1e30); },
      [&] { reshape(x, {huge, huge, -1}); },
      [&] { reshape(x, {(int64_t{1} << 60) + 1, 16}); },
      [&] { broadcast_to(x, {huge, huge, 4, 4}); },
      [&] { add(tall, transpose(tall)); },
      [&] { matmul(tall, transpose(tall)); },
      [&] { concat(Arrays(32, longest)); },
      [&] { pad(x, {.padding = {INT64_MAX}}); },
      [&] { conv(x, x, {.padding = {INT64_MAX}}); },
      [&] { conv(x, x, {.dilation = {INT64_MAX}}); },
      [&] { deconv(x, x, {.stride = {INT64_MAX}}); },
      [&] { upsample(x, 1e30); }};
  on_each_backend([&] {
    for (size_t i = 0; i < calls.size(); ++i) EXPECT_TRUE(throws(calls[i], "")) << "call " << i;
  });
}

}  // namespace
}  // namespace tenon::testing
