#pragma once

#include <cmath>
#include <string>
#include <tenon/tenon.hpp>

namespace examples {

/// Three 3x3 convolutions with batch norm and ReLU, the first two pooled, then a linear layer.
class FashionNet {
 public:
  static constexpr int64_t side = 28;
  static constexpr int64_t classes = 10;

  explicit FashionNet(tenon::Generator& generator) {
    int64_t channels = 1;
    for (int layer = 1; layer <= layers; ++layer) {
      const int64_t width = 8 << layer;
      const double deviation = std::sqrt(2.0 / static_cast<double>(9 * channels));
      weights_[name("conv", layer, "weight")] =
          tenon::randn({width, channels, 3, 3}, generator) * deviation;
      weights_[name("bn", layer, "weight")] = tenon::ones({width});
      weights_[name("bn", layer, "bias")] = tenon::zeros({width});
      weights_[name("bn", layer, "running_mean")] = tenon::zeros({width});
      weights_[name("bn", layer, "running_var")] = tenon::ones({width});
      channels = width;
    }
    const int64_t features = channels * (side / 4) * (side / 4);
    weights_["fc.weight"] = tenon::randn({classes, features}, generator) * 0.01;
    weights_["fc.bias"] = tenon::zeros({classes});
  }

  /// Parameters and running statistics.
  const tenon::NamedArrays& weights() const { return weights_; }

  tenon::NamedArrays parameters() const { return those(/*running=*/false); }
  tenon::NamedArrays statistics() const { return those(/*running=*/true); }

  /// The logits [N, 10] of u8 pixels [N, 28, 28]. Given a generator for dropout, it trains.
  tenon::NDArray operator()(const tenon::NDArray& pixels,
                            tenon::Generator* training = nullptr) const {
    tenon::NDArray x = tenon::unsqueeze(pixels.astype(tenon::DType::f32) / 255.0, {1});
    for (int layer = 1; layer <= layers; ++layer) {
      x = tenon::conv(x, weights_[name("conv", layer, "weight")], {.padding = {1}});
      x = normalize(x, layer, training != nullptr);
      // Pooling before ReLU gives the same result from a quarter of the elements.
      if (layer < layers) x = tenon::max_pool(x, {.kernel = {2}, .stride = {2}});
      x = tenon::relu(x);
    }
    x = tenon::flatten(x);
    if (training != nullptr) x = tenon::dropout(x, 0.2, *training);
    return tenon::linear(x, weights_["fc.weight"], weights_["fc.bias"]);
  }

 private:
  static constexpr int layers = 3;

  static std::string name(const std::string& kind, int layer, const std::string& part) {
    return kind + std::to_string(layer) + "." + part;
  }

  tenon::NamedArrays those(bool running) const {
    tenon::NamedArrays result;
    for (const auto& [key, array] : weights_) {
      if ((key.find("running") != std::string::npos) == running) result[key] = array;
    }
    return result;
  }

  tenon::NDArray normalize(const tenon::NDArray& x, int layer, bool training) const {
    const tenon::NDArray& scale = weights_[name("bn", layer, "weight")];
    const tenon::NDArray& bias = weights_[name("bn", layer, "bias")];
    const tenon::NDArray& mean = weights_[name("bn", layer, "running_mean")];
    const tenon::NDArray& variance = weights_[name("bn", layer, "running_var")];
    if (training) return tenon::batch_norm_training(x, scale, bias, mean, variance).y;
    return tenon::batch_norm(x, scale, bias, mean, variance);
  }

  tenon::NamedArrays weights_;
};

}  // namespace examples
