#pragma once

#include <array>
#include <cmath>
#include <optional>
#include <string>
#include <tenon/tenon.hpp>
#include <vector>

namespace examples {

enum class Mode : uint8_t { inference, training };

/// A ResNet, run operator by operator on weights that have timm's and torchvision's names.
class ResNet {
 public:
  /// Weights for a depth of 18 or 50, at the scales that a trained network has.
  static tenon::NamedArrays seeded_weights(int depth, uint64_t seed, int64_t classes = 1000) {
    if (depth != 18 && depth != 50) throw tenon::InvalidArgument("the depth must be 18 or 50");
    Seeder seeder{tenon::Generator(seed)};
    const std::array blocks = depth == 18 ? std::array{2, 2, 2, 2} : std::array{3, 4, 6, 3};
    int64_t channels = 64;
    seeder.unit("conv1", "bn1", {channels, 3, 7, 7});
    for (int stage = 0; stage < 4; ++stage) {
      for (int block = 0; block < blocks[stage]; ++block) {
        channels = seeder.block(block_name(stage, block), channels, 64 << stage, depth == 50);
      }
    }
    seeder.weights["fc.weight"] = seeder.normal({classes, channels}, 1 / std::sqrt(channels));
    seeder.weights["fc.bias"] = seeder.normal({classes}, 0.1);
    return seeder.weights;
  }

  /// Shares the weights' storage, and reads the depth from their names.
  explicit ResNet(tenon::NamedArrays weights)
      : weights_(std::move(weights)), stem_(unit("conv1", "bn1", 2)) {
    for (int stage = 0; stage < 4; ++stage) {
      int index = 0;
      do {
        blocks_.push_back(block(block_name(stage, index), stage > 0 && index == 0 ? 2 : 1));
      } while (weights_.contains(block_name(stage, ++index) + ".conv1.weight"));
    }
  }

  /// The weights that training changes by their gradients, which leaves out running statistics.
  tenon::NamedArrays parameters() const {
    tenon::NamedArrays result;
    for (const auto& [name, array] : weights_) {
      if (name.ends_with(".weight") || name.ends_with(".bias")) result[name] = array;
    }
    return result;
  }

  /// The logits [N, classes] of images [N, 3, H, W]. Training updates the running statistics.
  tenon::NDArray operator()(const tenon::NDArray& images, Mode mode = Mode::inference) const {
    tenon::NDArray x = tenon::relu(stem_(images, mode), in_place);
    x = tenon::max_pool(x, {.kernel = {3}, .stride = {2}, .padding = {1}});
    for (const Block& block : blocks_) x = block(x, mode);
    return tenon::linear(tenon::flatten(tenon::global_avg_pool(x)), weights_["fc.weight"],
                         weights_["fc.bias"]);
  }

 private:
  static constexpr tenon::Request in_place = tenon::Request::in_place;

  /// A convolution and its batch norm.
  struct Unit {
    tenon::NDArray operator()(const tenon::NDArray& x, Mode mode) const {
      const tenon::NDArray y = tenon::conv(x, weight, options);
      if (mode == Mode::training) return batch_norm_training(y, scale, bias, mean, variance).y;
      return batch_norm(y, scale, bias, mean, variance, {}, in_place);
    }

    tenon::ConvOptions options;
    tenon::NDArray weight, scale, bias, mean, variance;
  };

  struct Block {
    tenon::NDArray operator()(const tenon::NDArray& x, Mode mode) const {
      tenon::NDArray y = path.front()(x, mode);
      for (size_t i = 1; i < path.size(); ++i) y = path[i](tenon::relu(y, in_place), mode);
      y += shortcut ? (*shortcut)(x, mode) : x;
      return tenon::relu(y, in_place);
    }

    std::vector<Unit> path;
    std::optional<Unit> shortcut;
  };

  struct Seeder {
    tenon::NDArray normal(const tenon::Shape& shape, double deviation) {
      return tenon::randn(shape, generator) * deviation;
    }

    void unit(const std::string& conv, const std::string& norm, const tenon::Shape& shape,
              double gain = 1) {
      const tenon::Shape channels{shape[0]};
      const auto terms = static_cast<double>(shape.slice(1).product());
      weights[conv + ".weight"] = normal(shape, std::sqrt(2 / terms));
      weights[norm + ".weight"] = (tenon::rand(channels, generator) + 0.5) * gain;
      weights[norm + ".bias"] = normal(channels, 0.1);
      weights[norm + ".running_mean"] = normal(channels, 0.1);
      weights[norm + ".running_var"] = tenon::rand(channels, generator) + 0.5;
    }

    /// Adds a block, and gives its output channels.
    int64_t block(const std::string& name, int64_t in, int64_t width, bool is_bottleneck) {
      // A quiet last norm keeps the sum of many blocks from growing.
      constexpr double last_gain = 0.25;
      const int64_t out = is_bottleneck ? 4 * width : width;
      const int64_t first_kernel = is_bottleneck ? 1 : 3;
      unit(name + ".conv1", name + ".bn1", {width, in, first_kernel, first_kernel});
      unit(name + ".conv2", name + ".bn2", {width, width, 3, 3}, is_bottleneck ? 1 : last_gain);
      if (is_bottleneck) unit(name + ".conv3", name + ".bn3", {out, width, 1, 1}, last_gain);
      if (in != out) unit(name + ".downsample.0", name + ".downsample.1", {out, in, 1, 1});
      return out;
    }

    tenon::Generator generator;
    tenon::NamedArrays weights = {};
  };

  static std::string block_name(int stage, int index) {
    return "layer" + std::to_string(stage + 1) + "." + std::to_string(index);
  }

  Unit unit(const std::string& conv, const std::string& norm, int64_t stride) const {
    const tenon::NDArray& weight = weights_[conv + ".weight"];
    return {{.stride = {stride}, .padding = {weight.size(-1) / 2}},
            weight,
            weights_[norm + ".weight"],
            weights_[norm + ".bias"],
            weights_[norm + ".running_mean"],
            weights_[norm + ".running_var"]};
  }

  Block block(const std::string& name, int64_t stride) const {
    // The first 3x3 convolution takes the stride.
    const bool is_bottleneck = weights_.contains(name + ".conv3.weight");
    Block result;
    result.path.push_back(unit(name + ".conv1", name + ".bn1", is_bottleneck ? 1 : stride));
    result.path.push_back(unit(name + ".conv2", name + ".bn2", is_bottleneck ? stride : 1));
    if (is_bottleneck) result.path.push_back(unit(name + ".conv3", name + ".bn3", 1));
    if (weights_.contains(name + ".downsample.0.weight")) {
      result.shortcut = unit(name + ".downsample.0", name + ".downsample.1", stride);
    }
    return result;
  }

  tenon::NamedArrays weights_;
  Unit stem_;
  std::vector<Block> blocks_;
};

}  // namespace examples
