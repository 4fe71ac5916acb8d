#pragma once

#include "training_run.hpp"

namespace examples {

struct FashionOptions {
  void add_to(CLI::App& app);

  RunOptions run;
  int64_t epochs;
  std::string folder = "/usr/share/datasets/fashion-mnist";
};

/// A network for images of 28x28 pixels in ten classes.
struct Classifier {
  static constexpr int64_t side = 28;
  static constexpr int64_t classes = 10;

  /// The logits [N, 10] of u8 pixels [N, 28, 28]. Given a generator for dropout, it trains.
  std::function<tenon::NDArray(const tenon::NDArray& pixels, tenon::Generator* training)> logits;
  tenon::NamedArrays parameters;
  /// What a forward pass updates while it trains.
  tenon::NamedArrays statistics;
  /// The flags that shaped it, for the checkpoint to remember.
  std::string recipe = {};
};

/// Trains with AdamW on all ranks, and reports each epoch. Gives false if it was stopped early.
bool train_on_fashion_mnist(const Group& group, const FashionOptions& options,
                            const Classifier& network, tenon::Generator& generator);

}  // namespace examples
