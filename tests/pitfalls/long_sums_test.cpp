// Sums of very many like terms, which drift by percents if they run in f32 from end to end.

#include <cmath>

#include "support/support.hpp"
#include "tenon/tenon.hpp"

namespace tenon::testing {
namespace {

constexpr int64_t side = 768;
constexpr int64_t many_terms = side * side;
constexpr double level = 200.7F;

/// Runs `test` on each fast backend, with a maker of constant arrays in each of two layouts.
void in_every_way(const std::function<void(const std::function<NDArray(Shape, double)>&)>& test) {
  for (const Backend backend : fast_backends()) {
    for (const Arrangement arrangement : {Arrangement::row_major, Arrangement::channels_last}) {
      SCOPED_TRACE(std::string(to_string(backend)) + ", " + std::string(name_of(arrangement)));
      const Scope scope({.backend = backend, .threads = 2, .strict = true});
      test([&](const Shape& shape, double value) {
        const NDArray array = full(shape, value);
        return arrangement == Arrangement::row_major || shape.size() < 3
                   ? array
                   : array.to_layout(Layout::channels_last(shape));
      });
    }
  }
}

/// Whether every element is `expected`, but for the rounding of a sum of some thousand terms.
Verdict all_are(const NDArray& actual, double expected) {
  const NDArray extremes = concat({reshape(min(actual), {1}), reshape(max(actual), {1})});
  return holds(extremes, {expected, expected}, 5e-5 * std::abs(expected));
}

/// `level` plus and minus `swing` in turn, along the last axis.
NDArray alternating(const NDArray& constant, double swing) {
  const int64_t pairs = constant.size(-1) / 2;
  return constant + reshape(broadcast_to(array_of({swing, -swing}), {pairs, 2}), {2 * pairs});
}

TEST(LongSums, ACompiledGlobalAverageAfterAConvolution) {
  const NDArray identity = array_of({1, 0, 0, 1}, {2, 2, 1, 1});
  const Compiled model =
      compile([&](const Arrays& in) { return global_avg_pool(conv(in[0], identity)); });
  EXPECT_TRUE(all_are(model({full({1, 2, 2048, 2048}, level)})[0], level));
}

TEST(LongSums, Averages) {
  in_every_way([](const auto& filled) {
    const NDArray x = filled({1, 3, side, side}, level);
    EXPECT_TRUE(all_are(global_avg_pool(x), level));
    EXPECT_TRUE(all_are(adaptive_avg_pool(x, {2, 2}), level));
    EXPECT_TRUE(all_are(adaptive_avg_pool(x, {5, 1}), level));
    EXPECT_TRUE(all_are(avg_pool(x, {.kernel = {side / 2}, .dilation = {2}}), level));
    EXPECT_TRUE(all_are(avg_pool(filled({1, 2, many_terms, 2}, level), {.kernel = {many_terms, 1}}),
                        level));
  });
}

TEST(LongSums, LongWindowsAverageTheRightPixels) {
  const std::pair<Shape, PoolOptions> poolings[] = {
      {{2, 17, 60, 70}, {.kernel = {50}, .stride = {9}, .padding = {7}, .ceil_mode = true}},
      {{1, 3, 2500, 4}, {.kernel = {2100, 2}, .stride = {300, 1}, .padding = {5, 1}}},
      {{2, 2, 5000}, {.kernel = {2200}, .stride = {250}, .dilation = {2}}},
      {{1, 530, 46, 46}, {}},
      {{1, 2, 15, 14, 16},
       {.kernel = {13}, .stride = {2}, .padding = {1}, .count_padding = false}}};
  for (const auto& [shape, options] : poolings) {
    for (const Arrangement arrangement : {Arrangement::row_major, Arrangement::channels_last}) {
      const Scope checked({.threads = 2, .check = true});
      EXPECT_NO_THROW(avg_pool(arranged(seeded(shape, 1), arrangement), options)) << shape;
    }
  }
}

TEST(LongSums, ReductionsAndLosses) {
  in_every_way([](const auto& filled) {
    const NDArray x = filled({1, 3, many_terms}, level);
    const ReduceOptions last{.axes = {2}};
    EXPECT_TRUE(all_are(sum(x, last), level * many_terms));
    EXPECT_TRUE(all_are(mean(x, last), level));
    EXPECT_TRUE(all_are(logsumexp(x, last), level + std::log(many_terms)));
    EXPECT_TRUE(all_are(slice(cumsum(x, 2), 2, many_terms - 1, many_terms), level * many_terms));
    EXPECT_TRUE(all_are(l2_normalize(x, {.axis = 2}), 1.0 / side));
    EXPECT_TRUE(all_are(mse_loss(x, filled(x.shape(), 0)), level * level));
    EXPECT_TRUE(all_are(cross_entropy(x, zeros({1, many_terms}, DType::i64)), std::log(3)));
  });
}

TEST(LongSums, SoftmaxAndItsGradient) {
  in_every_way([](const auto& filled) {
    // Terms of exactly 1 would add up without rounding.
    NDArray x = alternating(filled({1, 3, many_terms}, 0), 0.25);
    const double total = many_terms * std::cosh(0.25);
    EXPECT_TRUE(all_are(max(log_softmax(x, 2)), 0.25 - std::log(total)));
    const NDArray y = softmax(x.set_requires_grad(true), 2);
    EXPECT_TRUE(all_are(max(y.detach()), std::exp(0.25) / total));
    const NDArray dx = grad(y, {x}, {.output_gradient = alternating(filled(x.shape(), 0.7), 1)})[0];
    EXPECT_TRUE(all_are(max(dx), std::exp(0.25) / total * (1 - std::tanh(0.25))));
  });
}

TEST(LongSums, NormStatistics) {
  in_every_way([](const auto& filled) {
    const NDArray x = alternating(filled({1, 2, side, side}, level), 10.5);
    const BatchNormResult batch = batch_norm_training(x, {}, {}, {}, {});
    EXPECT_TRUE(all_are(batch.mean, level));
    EXPECT_TRUE(all_are(batch.variance, 10.5 * 10.5));
    EXPECT_TRUE(all_are(abs(group_norm(x, {}, {}, {})), 1));
    EXPECT_TRUE(all_are(abs(instance_norm(x, {}, {})), 1));
    EXPECT_TRUE(all_are(abs(layer_norm(x, {}, {}, {.axis = 1})), 1));
    EXPECT_TRUE(all_are(rms_norm(filled(x.shape(), level), {}, {.axis = 1}), 1));
  });
}

TEST(LongSums, NormGradients) {
  in_every_way([](const auto& filled) {
    const NDArray x = alternating(filled({1, 2, side, side}, 0), 100);
    const NDArray dy = alternating(filled(x.shape(), level), 50.5);
    const NDArray scale = ones({2});
    for (const NormGradients& gradients :
         {batch_norm_training_backward(dy, x, scale, zeros({2}), full({2}, 1e4)),
          group_norm_backward(dy, x, scale, {.groups = 2})}) {
      EXPECT_TRUE(all_are(gradients.bias, level * many_terms));
      EXPECT_TRUE(all_are(gradients.scale, 50.5 * many_terms));
    }
    const NDArray rows = alternating(filled({many_terms, 2}, 0), 100);
    const NormGradients layer = layer_norm_backward(filled(rows.shape(), level), rows, scale);
    EXPECT_TRUE(all_are(layer.bias, level * many_terms));
    EXPECT_TRUE(all_are(abs(layer.scale), level * many_terms));
  });
}

TEST(LongSums, GradientsOfLayers) {
  in_every_way([](const auto& filled) {
    const NDArray x = filled({1, 2, side + 1, side + 1}, 1);
    const NDArray dy = filled({1, 2, side, side}, level);
    for (const int64_t groups : {1, 2}) {
      const LayerGradients gradients =
          conv_backward(dy, x, ones({2, 2 / groups, 2, 2}), {.groups = groups}, {Request::skip});
      EXPECT_TRUE(all_are(gradients.weight, level * many_terms));
      EXPECT_TRUE(all_are(gradients.bias, level * many_terms));
    }
    // At this size oneDNN still takes the weight's gradient.
    const NDArray image = filled({1, 2, 300, 300}, level);
    EXPECT_TRUE(all_are(conv_backward(image, image, ones({2, 2, 1, 1})).bias, level * 90000));
    EXPECT_TRUE(all_are(deconv_backward(dy, dy, ones({2, 2, 1, 1})).bias, level * many_terms));
    const LayerGradients dense =
        linear_backward(filled({many_terms, 2}, level), ones({many_terms, 2}), ones({2, 2}));
    EXPECT_TRUE(all_are(dense.weight, level * many_terms));
    EXPECT_TRUE(all_are(dense.bias, level * many_terms));
  });
}

TEST(LongSums, ALargeBatchIsSummedInParts) {
  const NDArray x = seeded({5, 2, 257, 257}, 1);
  const NDArray dy = seeded({5, 3, 256, 256}, 2);
  const NDArray weight = ones({3, 2, 2, 2});
  const Scope checked({.backend = Backend::onednn, .threads = 2, .check = true});
  for (const Arrangement arrangement : {Arrangement::row_major, Arrangement::blocked_16}) {
    for (const Request bias : {Request::write, Request::skip}) {
      EXPECT_NO_THROW(conv_backward(arranged(dy, arrangement), x, weight, {},
                                    {Request::skip, Request::write, bias}));
    }
  }
}

TEST(LongSums, ProductsAndScatters) {
  in_every_way([](const auto& filled) {
    for (const int64_t columns : {1, 5}) {
      const NDArray row = filled({1, many_terms}, level);
      EXPECT_TRUE(all_are(matmul(row, ones({many_terms, columns})), level * many_terms));
      EXPECT_TRUE(all_are(linear(row, ones({columns, many_terms})), level * many_terms));
    }
    const NDArray keys = zeros({1, 1, many_terms / 4, 1});
    EXPECT_TRUE(all_are(attention(ones({1, 1, 1, 1}), keys, filled(keys.shape(), level)), level));
    const NDArray added =
        scatter_elements(zeros({1}), zeros({many_terms}, DType::i64), filled({many_terms}, level),
                         {.reduction = ScatterReduction::add});
    EXPECT_TRUE(all_are(added, level * many_terms));
  });
}

TEST(LongSums, LongProductsMultiplyTheRightElements) {
  const Scope checked({.backend = Backend::native, .threads = 2, .check = true});
  const NDArray matrix = seeded({17000, 35}, 1);
  const NDArray vector = seeded({1, 17000}, 2);
  EXPECT_NO_THROW(matmul(vector, matrix));
  EXPECT_NO_THROW(matmul(transpose(matrix), transpose(vector)));
  EXPECT_NO_THROW(matmul(seeded({2, many_terms}, 3), seeded({many_terms, 3}, 4)));
}

}  // namespace
}  // namespace tenon::testing
