#pragma once

#include <functional>

#include "cli/dimensions.hpp"

namespace tenon::cli {

/// A model's inputs: those that were given, and made-up ones for the rest.
class InputSource {
 public:
  InputSource(const Model& model, NamedArrays given, NamedShapes shapes, Dimensions dimensions,
              int seed);

  const Dimensions& dimensions() const { return dimensions_; }
  /// Every input, in the model's order.
  const NamedArrays& inputs() const { return inputs_; }
  /// Makes up other inputs, with new sizes from the ranges.
  void draw();

  /// Does work on the inputs. If the model refuses them, the error tells which were made up.
  void explaining(const std::function<void()>& work) const;

 private:
  std::vector<ValueInfo> declared_;
  NamedArrays given_;
  NamedShapes shapes_;
  Dimensions dimensions_;
  Generator generator_;
  Sizes sizes_;
  NamedArrays inputs_;
};

}  // namespace tenon::cli
