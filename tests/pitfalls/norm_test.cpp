#include "tenon/ops/norm.hpp"

#include <algorithm>

#include "support/support.hpp"
#include "tenon/autograd.hpp"
#include "tenon/observe.hpp"
#include "tenon/ops/dropout.hpp"
#include "tenon/ops/views.hpp"

namespace tenon::testing {
namespace {

TEST(BatchNorm, UpdatesRunningStatisticsOnceInForward) {
  on_each_backend([] {
    NDArray x = array_of({1, 2, 3, 4}, {4, 1});
    x.set_requires_grad(true);
    const NDArray mean = zeros({1});
    const NDArray variance = ones({1});
    const BatchNormResult result = batch_norm_training(x, ones({1}), zeros({1}), mean, variance);
    grad(result.y, {x}, {.output_gradient = ones({4, 1})});
    EXPECT_TRUE(holds(mean, {0.25}, 1e-6));
    EXPECT_TRUE(holds(variance, {1.0667}, 1e-4));
    EXPECT_TRUE(holds(result.variance, {1.25}, 1e-6));
    EXPECT_FALSE(mean.requires_grad() || result.mean.requires_grad());
  });
}

TEST(Norms, AreAccurateFarFromZero) {
  const std::vector<double> values = {10001, 10002, 10003, 10004};
  on_each_backend([&] {
    for (const NDArray& y :
         {batch_norm_training(array_of(values, {4, 1}), {}, {}, {}, {}).y,
          layer_norm(array_of(values), {}, {}), instance_norm(array_of(values, {1, 1, 4}), {}, {}),
          group_norm(array_of(values, {1, 4}), {}, {}, {.groups = 1})}) {
      EXPECT_TRUE(holds(y, {-1.342, -0.447, 0.447, 1.342}, 1e-3)) << y.shape();
    }
  });
}

TEST(Norms, RowsOfEqualValuesHaveAccurateGradients) {
  const NDArray x = broadcast_to(seeded({64, 1}, 1, DType::f32, -10000, 10000), {64, 17});
  const auto gradients = [&] { return layer_norm_backward(seeded({64, 17}, 2), x, ones({17})); };
  on_each_backend([&] {
    EXPECT_TRUE(near(gradients().scale, zeros({17}), 1e-5));
    EXPECT_TRUE(near(gradients().x, on_reference([&] { return gradients().x; })));
  });
}

TEST(Norms, AreAccurateFarFromZeroInEitherLayout) {
  for (const Arrangement arrangement : {Arrangement::row_major, Arrangement::channels_last}) {
    const NDArray x = arranged(seeded({2, 32, 9, 9}, 1, DType::f32, 999, 1001), arrangement);
    const auto batch = [&] { return batch_norm_training(x, {}, {}, {}, {}).y; };
    const auto groups = [&] { return group_norm(x, {}, {}, {.groups = 2}); };
    on_each_backend([&] {
      EXPECT_TRUE(near(batch(), on_reference(batch), 1e-3));
      EXPECT_TRUE(near(groups(), on_reference(groups), 1e-3));
    });
  }
}

TEST(BatchNorm, IsAccurateWhereverAnOutlierLies) {
  // Channel c has its outlier in row c.
  constexpr int64_t rows = 2400;
  constexpr int64_t channels = 120;
  std::vector<double> values = values_of(seeded({rows, channels}, 1));
  for (int64_t c = 0; c < channels; ++c) values[c * channels + c] = 1e6;
  const NDArray x = array_of(values, {rows, channels});
  const auto variance = [&] { return batch_norm_training(x, {}, {}, {}, {}).variance; };
  const NDArray expected = on_reference(variance);
  EXPECT_TRUE(near(variance(), expected, 2e-6));
}

TEST(BatchNorm, RefusesOneValuePerChannelAndKeepsItsStatistics) {
  on_each_backend([] {
    const NDArray mean = zeros({4});
    EXPECT_TRUE(throws([&] { batch_norm_training(ones({1, 4, 1, 1}), {}, {}, mean, ones({4})); },
                       "each channel", "one value"));
    EXPECT_TRUE(same(mean, zeros({4})));
  });
}

TEST(BatchNorm, AnEmptyBatchLeavesRunningStatisticsAlone) {
  const NDArray mean = full({16}, 3);
  const NDArray x = empty({0, 16, 8, 8});
  EXPECT_EQ(batch_norm_training(x, {}, {}, mean, ones({16})).y.shape(), x.shape());
  EXPECT_TRUE(same(mean, full({16}, 3)));
}

TEST(BatchNorm, TakesF32ParametersWithHalfData) {
  const NDArray x = seeded({2, 17, 3, 3}, 1, DType::bf16);
  const NDArray scale = seeded({17}, 2);
  const auto train = [&] { return batch_norm_training(x, scale, scale, zeros({17}), ones({17})); };
  on_each_backend([&] {
    const BatchNormResult result = train();
    EXPECT_TRUE(near(result.y, on_reference([&] { return train().y; })));
    EXPECT_TRUE(near(result.mean, on_reference([&] { return train().mean; })));
    const NormGradients gradients =
        batch_norm_training_backward(x, x, scale, result.mean, result.variance);
    EXPECT_TRUE(gradients.x.dtype() == DType::bf16 && gradients.scale.dtype() == DType::f32);
  });
}

TEST(BatchNorm, ReadsSomeChannelsOfAnImageWithoutACopy) {
  const NDArray all = arranged(seeded({2, 40, 3, 5}, 1), Arrangement::channels_last);
  const NDArray x = slice(all, 1, 3, 22);
  const NDArray values = seeded({19}, 2, DType::f32, 1, 2);
  const auto normalize = [&] { return batch_norm(x, values, values, values, values); };
  const NDArray y = normalize();
  EXPECT_EQ(last_call().bytes_reordered, 0);
  EXPECT_TRUE(y.has_layout(Layout::channels_last(y.shape())));
  EXPECT_TRUE(near(y, on_reference(normalize)));
}

TEST(BatchNorm, GivesTheSameOnArraysThatOutgrowTheCaches) {
  const NDArray values = seeded({32}, 2, DType::f32, 1, 2);
  const auto normalize = [&](const NDArray& x) {
    return batch_norm(x, values, values, values, values);
  };
  const Scope scope({.backend = Backend::native});
  const NDArray image = seeded({1, 32, 32, 32}, 1);
  for (const Layout& layout :
       {Layout::row_major({200, 32, 32, 32}), Layout::channels_last({200, 32, 32, 32})}) {
    const NDArray y = normalize(broadcast_to(image, {200, 32, 32, 32}).to_layout(layout));
    for (const int64_t item : {0, 100, 199})
      EXPECT_TRUE(same(slice(y, 0, item, item + 1), normalize(image)));
  }
}

TEST(Lrn, TakesAWindowOfOneOverManyChannels) {
  const NDArray x = arranged(seeded({2, 70, 8, 1}, 1), Arrangement::channels_last);
  const auto backward = [&] { return lrn_backward(x, x, {.size = 1, .alpha = 1}); };
  on_each_backend([&] { EXPECT_TRUE(near(backward(), on_reference(backward))); });
}

TEST(Lrn, FollowsOnnxForOddAndEvenWindows) {
  const NDArray x = array_of({1, 2, 3}, {1, 3, 1, 1});
  on_each_backend([&] {
    EXPECT_TRUE(
        holds(lrn(x, {.size = 3, .alpha = 3, .beta = 1}), {1.0 / 6, 2.0 / 15, 3.0 / 14}, 1e-6));
    EXPECT_TRUE(
        holds(lrn(x, {.size = 2, .alpha = 2, .beta = 1}), {1.0 / 6, 1.0 / 7, 3.0 / 10}, 1e-6));
  });
}

TEST(Dropout, DrawsANewMaskWithoutANewKernel) {
  const NDArray x = ones({100, 100});
  Generator generator(7);
  const Generator before = generator;
  const NDArray first = dropout(x, 0.25, generator);
  const std::vector<double> values = values_of(first);
  // Five standard deviations.
  EXPECT_NEAR(static_cast<double>(std::ranges::count(values, 0)), 2500, 217);
  EXPECT_NEAR(std::ranges::max(values), 4.0 / 3, 1e-6);
  EXPECT_FALSE(same(dropout(x, 0.25, generator), first));
  EXPECT_TRUE(last_call().cache_hit);
  EXPECT_TRUE(same(dropout_backward(x, 0.25, before), first));
  EXPECT_TRUE(throws([&] { dropout(x, 2, generator); }, "probability"));
  EXPECT_EQ(generator.draws(), 2);
}

}  // namespace
}  // namespace tenon::testing
