#pragma once

#include <cmath>
#include <string>
#include <tenon/tenon.hpp>

namespace examples {

/// A transformer in the manner of GPT-2, whose tokens are bytes.
class Gpt {
 public:
  static constexpr int64_t vocabulary = 256;
  static constexpr int64_t head_size = 32;

  struct Options {
    int64_t layers = 4;
    int64_t width = 128;
    int64_t context = 128;  ///< The most bytes that it sees.
    double dropout = 0.1;
  };

  Gpt(const Options& options, tenon::Generator& generator) : options_(options) {
    const int64_t width = options.width;
    if (width % head_size != 0) throw tenon::InvalidArgument("the width must be a multiple of 32");
    const auto add_linear = [&](const std::string& name, int64_t to, int64_t from, double gain) {
      weights_[name + ".weight"] = tenon::randn({to, from}, generator) * (0.02 * gain);
      weights_[name + ".bias"] = tenon::zeros({to});
    };
    const auto add_norm = [&](const std::string& name) {
      weights_[name + ".weight"] = tenon::ones({width});
      weights_[name + ".bias"] = tenon::zeros({width});
    };
    weights_["tokens"] = tenon::randn({vocabulary, width}, generator) * 0.02;
    weights_["positions"] = tenon::randn({options.context, width}, generator) * 0.02;
    // The branches' sum then has a variance that does not grow with the depth.
    const double branch_gain = 1 / std::sqrt(2 * static_cast<double>(options.layers));
    for (int64_t layer = 0; layer < options.layers; ++layer) {
      const std::string block = std::to_string(layer) + ".";
      add_norm(block + "norm1");
      add_linear(block + "qkv", 3 * width, width, 1);
      add_linear(block + "out", width, width, branch_gain);
      add_norm(block + "norm2");
      add_linear(block + "up", 4 * width, width, 1);
      add_linear(block + "down", width, 4 * width, branch_gain);
    }
    add_norm("norm");
  }

  const tenon::NamedArrays& weights() const { return weights_; }
  int64_t context() const { return options_.context; }

  /// For bytes [N, L], the logits [N, L, 256] of the byte after each. Given a generator for
  /// dropout, it trains.
  tenon::NDArray operator()(const tenon::NDArray& bytes,
                            tenon::Generator* training = nullptr) const {
    const auto drop = [&](const tenon::NDArray& x) {
      return training != nullptr ? tenon::dropout(x, options_.dropout, *training) : x;
    };
    tenon::NDArray x = drop(gather(weights_["tokens"], bytes.astype(tenon::DType::i64)) +
                            slice(weights_["positions"], 0, 0, bytes.size(1)));
    for (int64_t layer = 0; layer < options_.layers; ++layer) {
      const std::string block = std::to_string(layer) + ".";
      x = x +
          drop(project(block + "out", attend(project(block + "qkv", norm(block + "norm1", x)))));
      const tenon::NDArray hidden = gelu_tanh(project(block + "up", norm(block + "norm2", x)));
      x = x + drop(project(block + "down", hidden));
    }
    return linear(norm("norm", x), weights_["tokens"]);
  }

  /// The mean loss of guessing each byte but the first of passages [N, L + 1].
  tenon::NDArray loss(const tenon::NDArray& passages, tenon::Generator* training = nullptr) const {
    const tenon::NDArray logits = (*this)(slice(passages, 1, 0, -1), training);
    const tenon::NDArray next = slice(passages, 1, 1, passages.size(1)).astype(tenon::DType::i64);
    return cross_entropy(reshape(logits, {-1, vocabulary}), reshape(next, {-1}));
  }

 private:
  tenon::NDArray project(const std::string& name, const tenon::NDArray& x) const {
    return linear(x, weights_[name + ".weight"], weights_[name + ".bias"]);
  }

  tenon::NDArray norm(const std::string& name, const tenon::NDArray& x) const {
    return layer_norm(x, weights_[name + ".weight"], weights_[name + ".bias"]);
  }

  static tenon::NDArray attend(const tenon::NDArray& qkv) {
    const int64_t batch = qkv.size(0), length = qkv.size(1);
    tenon::Arrays parts = split_evenly(qkv, 3, -1);
    for (tenon::NDArray& part : parts)
      part = swap_axes(reshape(part, {batch, length, -1, head_size}), 1, 2);
    const tenon::NDArray mixed = attention(parts[0], parts[1], parts[2], {}, {.causal = true});
    return reshape(swap_axes(mixed, 1, 2), {batch, length, -1});
  }

  Options options_;
  tenon::NamedArrays weights_;
};

}  // namespace examples
