#pragma once

#include "support/support.hpp"
#include "tenon/tenon.hpp"

namespace tenon::testing {

inline NamedArrays copy_of(const NamedArrays& arrays) {
  NamedArrays copies;
  for (const auto& [name, array] : arrays) copies[name] = array.detach().copy();
  return copies;
}

/// The same names, each with the same values.
inline Verdict same_arrays(const NamedArrays& actual, const NamedArrays& expected) {
  if (actual.size() != expected.size()) return ::testing::AssertionFailure() << "the sizes differ";
  for (const auto& [name, array] : expected) {
    if (Verdict verdict = same(actual.at(name), array); !verdict) return verdict << " in " << name;
  }
  return ::testing::AssertionSuccess();
}

/// A small network that uses packed weights, running statistics and random numbers.
struct Network {
  explicit Network(uint64_t seed, int64_t width = 17)
      : generator(seed),
        parameters{{"conv", randn({width, 3, 3, 3}, generator) * 0.2},
                   {"scale", ones({width})},
                   {"fc", randn({4, width}, generator) * 0.2}},
        model(parameters) {
    model["mean"] = zeros({width});
    model["variance"] = ones({width});
  }

  /// Takes a step on a random batch, whose images are brighter in higher classes.
  double train(Optimizer& optimizer) {
    const NDArray labels = randint({16}, 0, 4, generator);
    const NDArray images =
        randn({16, 3, 12, 12}, generator) + reshape(labels.astype(DType::f32), {16, 1, 1, 1});
    NDArray x = conv(images, model["conv"], {.padding = {1}});
    x = relu(batch_norm_training(x, model["scale"], {}, model["mean"], model["variance"]).y);
    x = dropout(flatten(global_avg_pool(x)), 0.1, generator);
    const NDArray loss = cross_entropy(linear(x, model["fc"]), labels);
    const NamedArrays gradients = grad(loss, parameters);
    clip_grad_norm(gradients, 1);
    optimizer.step(gradients);
    return loss.item<double>();
  }

  Generator generator;
  NamedArrays parameters;
  NamedArrays model;
};

}  // namespace tenon::testing
