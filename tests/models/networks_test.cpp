// Whole networks on seeded weights give the same answer on every backend.

#include <array>
#include <cmath>

#include "resnet.hpp"
#include "support/support.hpp"

namespace tenon::testing {
namespace {

using examples::Mode;
using examples::ResNet;

/// Layers that make their weights on the first run, and meet them in the same order on later ones.
class Layers {
 public:
  void restart() { next_ = 0; }

  NDArray convolve(const NDArray& x, int64_t channels, int64_t kernel, int64_t stride = 1,
                   int64_t groups = 1) {
    const NDArray weight = layer_weight({channels, x.size(1) / groups, kernel, kernel});
    return conv(x, weight, next({channels}, -0.1, 0.1),
                {.stride = {stride}, .padding = {kernel / 2}, .groups = groups});
  }

  NDArray normalise(const NDArray& x) {
    const Shape shape{x.size(1)};
    const Arrays arrays = {next(shape, 0.5, 1.5), next(shape, -0.2, 0.2), next(shape, -0.2, 0.2),
                           next(shape, 0.5, 1.5)};
    return batch_norm(x, arrays[0], arrays[1], arrays[2], arrays[3]);
  }

  NDArray connect(const NDArray& x, int64_t features) {
    const NDArray rows = flatten(x);
    const NDArray weight = layer_weight({features, rows.size(1)});
    return linear(rows, weight, next({features}, -0.1, 0.1));
  }

 private:
  NDArray next(const Shape& shape, double low, double high) {
    if (next_ == weights_.size()) weights_.push_back(seeded(shape, next_, DType::f32, low, high));
    return weights_[next_++];
  }

  NDArray layer_weight(const Shape& shape) {
    const double bound = std::sqrt(6 / static_cast<double>(shape.slice(1).product()));
    return next(shape, -bound, bound);
  }

  Arrays weights_;
  size_t next_ = 0;
};

/// With two towers as in the paper, but narrower dense layers.
NDArray alexnet(Layers& layers, NDArray x) {
  const PoolOptions overlapping{.kernel = {3}, .stride = {2}};
  // Far stronger than the paper's, so that a wrong window would show.
  const LrnOptions response{.size = 5, .alpha = 0.5, .beta = 0.75, .k = 2};
  x = max_pool(lrn(relu(layers.convolve(x, 96, 11, 4)), response), overlapping);
  x = max_pool(lrn(relu(layers.convolve(x, 256, 5, 1, 2)), response), overlapping);
  x = relu(layers.convolve(x, 384, 3));
  x = relu(layers.convolve(x, 384, 3, 1, 2));
  x = max_pool(relu(layers.convolve(x, 256, 3, 1, 2)), overlapping);
  for (int layer = 0; layer < 2; ++layer) x = relu(layers.connect(x, 512));
  return log_softmax(layers.connect(x, 1000));
}

NDArray mobilenet_v2(Layers& layers, NDArray x) {
  struct Stage {
    int64_t expansion, channels, blocks, stride;
  };
  constexpr std::array<Stage, 7> stages = {{{1, 16, 1, 1},
                                            {6, 24, 2, 2},
                                            {6, 32, 3, 2},
                                            {6, 64, 4, 2},
                                            {6, 96, 3, 1},
                                            {6, 160, 3, 2},
                                            {6, 320, 1, 1}}};
  const auto activate = [&](const NDArray& y) { return clip(layers.normalise(y), {0, 6}); };
  x = activate(layers.convolve(x, 32, 3, 2));
  for (const Stage& stage : stages) {
    for (int64_t block = 0; block < stage.blocks; ++block) {
      const int64_t wide = x.size(1) * stage.expansion;
      NDArray y = stage.expansion == 1 ? x : activate(layers.convolve(x, wide, 1));
      y = activate(layers.convolve(y, wide, 3, block == 0 ? stage.stride : 1, wide));
      // Halving keeps rounding errors from growing through seventeen untrained blocks.
      y = layers.normalise(layers.convolve(y, stage.channels, 1)) * 0.5;
      x = block == 0 ? y : x + y;
    }
  }
  return layers.connect(global_avg_pool(activate(layers.convolve(x, 1280, 1))), 1000);
}

/// A growth of 12 leaves most channel counts short of a whole vector.
NDArray dense_block(Layers& layers, NDArray x) {
  const auto activate = [&](const NDArray& y) { return relu(layers.normalise(y)); };
  x = layers.convolve(x, 24, 3);
  for (int layer = 0; layer < 6; ++layer) {
    const NDArray narrow = layers.convolve(activate(x), 48, 1);
    x = concat({x, layers.convolve(activate(narrow), 12, 3)}, 1);
  }
  return avg_pool(layers.convolve(activate(x), 48, 1), {.kernel = {2}});
}

void expect_agreement(const std::function<NDArray()>& run) {
  const Scope reference({.backend = Backend::reference});
  const NDArray expected = run();
  ASSERT_GT(max(abs(expected - mean(expected))).item<double>(), 0.5) << "the signal died out";

  std::vector<Backend> backends = fast_backends();
  backends.push_back(Backend::automatic);
  for (const Backend backend : backends) {
    SCOPED_TRACE(to_string(backend));
    const Scope scope({.backend = backend, .threads = 2, .strict = true});
    const NDArray cold = run();
    EXPECT_TRUE(near(cold, expected));

    const uint64_t misses = cache_stats().misses;
    const uint64_t packed = memory_stats().weights_packed;
    EXPECT_TRUE(same(run(), cold));
    EXPECT_EQ(cache_stats().misses, misses);
    EXPECT_EQ(memory_stats().weights_packed, packed);
  }
}

void expect_agreement(NDArray (*network)(Layers&, NDArray), const Shape& input_shape) {
  Layers layers;
  const NDArray x = randn(input_shape, 1);
  expect_agreement([&] {
    layers.restart();
    return network(layers, x);
  });
}

TEST(Networks, AlexNet) { expect_agreement(alexnet, {1, 3, 95, 95}); }

TEST(Networks, MobileNetV2) { expect_agreement(mobilenet_v2, {2, 3, 64, 64}); }

TEST(Networks, DenseNetBlock) { expect_agreement(dense_block, {2, 3, 14, 14}); }

TEST(Networks, ResNet18) {
  const ResNet network(ResNet::seeded_weights(18, 1));
  const NDArray x = randn({1, 3, 65, 64}, 2);
  expect_agreement([&] { return network(x); });
}

TEST(Networks, ResNet18InTraining) {
  const ResNet network(ResNet::seeded_weights(18, 1, 10));
  const NDArray x = randn({4, 3, 33, 33}, 2);
  // A ReLU whose input rounds to either side of zero would change the gradients before it, so only
  // those of the last layer are compared.
  Arrays head = {network.parameters()["fc.weight"], network.parameters()["fc.bias"]};
  for (NDArray& parameter : head) parameter.set_requires_grad(true);
  expect_agreement([&] {
    const NDArray logits = network(x, Mode::training);
    const Arrays gradients = grad(sum(logits * logits), head);
    return concat({flatten(logits.detach(), 0), flatten(gradients[0], 0), gradients[1]});
  });
}

}  // namespace
}  // namespace tenon::testing
