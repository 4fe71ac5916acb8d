#include "compile/steps.hpp"

namespace tenon::testing {
namespace {

NDArray layer(const NDArray& x, int64_t filters, int64_t kernel, ConvOptions options = {}) {
  const Shape shape{filters, x.size(1) / options.groups, kernel, kernel};
  if (options.padding.empty()) options.padding = {kernel / 2};
  return conv(x, seeded(shape, filters + kernel, DType::f32, -0.3, 0.3), seeded({filters}, kernel),
              options);
}

NDArray depthwise(const NDArray& x, int64_t kernel, int64_t stride = 1) {
  return layer(x, x.size(1), kernel, {.stride = {stride}, .groups = x.size(1)});
}

NDArray normalized(const NDArray& x) {
  const Shape channels{x.size(1)};
  return batch_norm(x, seeded(channels, 1), seeded(channels, 2), seeded(channels, 3),
                    seeded(channels, 4, DType::f32, 0.5, 2));
}

std::string image_steps(const Shape& shape, const std::function<NDArray(const NDArray&)>& function,
                        int threads = 2) {
  return steps_of([&](const Arrays& in) { return function(in[0]); }, {seeded(shape, 1)},
                  {.settings = {.threads = threads}});
}

TEST(Chains, InvertedResidualsOfEverySize) {
  for (const int64_t hidden : {15, 48, 81}) {
    for (const int64_t kernel : {3, 5, 7}) {
      for (const int64_t width : {1, 8, 15}) {
        SCOPED_TRACE(::testing::Message() << hidden << " " << kernel << " " << width);
        EXPECT_EQ(
            image_steps({2, 17, 9, width},
                        [&](const NDArray& x) {
                          return layer(silu(depthwise(clip(layer(x, hidden, 1), {0, 6}), kernel)),
                                       17, 1) +
                                 x;
                        }),
            "chain");
      }
    }
  }
}

TEST(Chains, StridesStemsAndPools) {
  for (const int threads : {1, 2}) {
    const auto steps = [&](const std::function<NDArray(const NDArray&)>& function) {
      return image_steps({3, 3, 33, 30}, function, threads);
    };
    EXPECT_EQ(steps([](const NDArray& x) { return layer(depthwise(layer(x, 40, 1), 5, 2), 9, 1); }),
              "chain");
    EXPECT_EQ(steps([](const NDArray& x) {
                return depthwise(relu(layer(x, 32, 3, {.stride = {2}})), 3);
              }),
              "chain");
    EXPECT_EQ(steps([](const NDArray& x) { return tanh(layer(depthwise(x, 3, 2), 20, 1)); }),
              "chain");
    EXPECT_EQ(steps([](const NDArray& x) {
                return max_pool(layer(x, 17, 3),
                                {.kernel = {3}, .stride = {2}, .padding = {1}, .ceil_mode = true});
              }),
              "chain");
    EXPECT_EQ(steps([](const NDArray& x) {
                return max_pool(layer(x, 17, 1), {.kernel = {2}, .stride = {3}});
              }),
              "chain");
  }
}

TEST(Chains, NormBeforeAPointwiseConvolution) {
  for (const int64_t channels : {17, 700}) {
    EXPECT_EQ(image_steps({2, channels, 5, 7},
                          [](const NDArray& x) { return relu(layer(relu(normalized(x)), 33, 1)); }),
              "chain");
  }
  EXPECT_EQ(
      image_steps({1, 8, 6, 6}, [](const NDArray& x) { return layer(relu(normalized(x)), 8, 3); }),
      "batch_norm conv");
  EXPECT_EQ(
      image_steps({1, 8, 6, 6}, [](const NDArray& x) { return layer(gelu(normalized(x)), 8, 1); }),
      "batch_norm conv");
}

TEST(Chains, LeaveWhatTheyCannotCompute) {
  const Shape shape{1, 8, 30, 30};
  EXPECT_EQ(image_steps(shape,
                        [](const NDArray& x) {
                          const NDArray y = layer(x, 8, 1);
                          return depthwise(y, 3) * y;
                        }),
            "conv conv multiply");
  EXPECT_EQ(image_steps(shape, [](const NDArray& x) { return depthwise(layer(x, 8, 1) + x, 3); }),
            "conv conv");
  EXPECT_EQ(image_steps(shape, [](const NDArray& x) { return depthwise(layer(x, 8, 1), 3) + x; }),
            "conv conv");
  EXPECT_EQ(
      image_steps(shape,
                  [](const NDArray& x) { return layer(depthwise(x, 3), 8, 1, {.stride = {2}}); }),
      "conv conv");
  EXPECT_EQ(image_steps(
                shape, [](const NDArray& x) { return layer(layer(x, 8, 1), 8, 3, {.groups = 2}); }),
            "conv conv");
}

TEST(Chains, AnAverageMovesBeforeAPointwiseConvolution) {
  const auto steps = [](int64_t kernel, const PoolOptions& options) {
    return image_steps({1, 8, 9, 9},
                       [&](const NDArray& x) { return avg_pool(layer(x, 5, kernel), options); });
  };
  EXPECT_EQ(steps(1, {.kernel = {2}, .ceil_mode = true}), "avg_pool conv");
  EXPECT_EQ(steps(1, {.kernel = {3}, .padding = {1}}), "conv avg_pool");
  EXPECT_EQ(steps(3, {.kernel = {2}}), "conv avg_pool");
}

TEST(DirectConvolution, AgreesWithTheReferenceOnRandomGeometries) {
  Generator generator(5);
  const auto pick = [&](const std::vector<int64_t>& values) {
    return values[generator.draw() % values.size()];
  };
  for (int trial = 0; trial < 150; ++trial) {
    SCOPED_TRACE(trial);
    const Scope scope(
        {.backend = Backend::native, .threads = 1 + trial % 3, .check = true, .winograd = false});
    const int64_t channels = pick({1, 3, 16, 17, 230});
    const int64_t filters = pick({1, 15, 33, 64, 130});
    const Shape kernel = trial % 4 == 0 ? Shape{1, 1} : Shape{pick({1, 2, 3}), pick({1, 3, 4})};
    const NDArray wider =
        arranged(seeded({pick({1, 3}), channels + 2, pick({3, 7}), pick({4, 13})}, trial),
                 trial % 2 == 0 ? Arrangement::channels_last : Arrangement::row_major);
    const int64_t most_padding = trial % 4 == 0 ? 0 : 4;
    conv(slice(wider, 1, 1, -1), seeded(Shape{filters, channels}.joined(kernel), 2),
         seeded({filters}, 3),
         {.stride = {pick({1, 2}), pick({1, 2, 5})},
          .padding = {pick({0, most_padding}), pick({0, most_padding / 4})},
          .padding_end = {pick({0, most_padding / 2}), pick({0, most_padding})}});
    EXPECT_TRUE(mentions(last_call().implementation, "direct"));
  }
}

}  // namespace
}  // namespace tenon::testing
