#pragma once

#include "onnx/operator.hpp"

namespace tenon::onnx {

/// An activation that a recurrent or a fused node names in an attribute.
struct NamedActivation {
  /// Null if there is none of this name, in whatever case.
  static const NamedActivation* find(std::string_view name);

  std::string_view name;
  NDArray (*apply)(const NDArray& x, double alpha, double beta);
  /// The defaults of those of the two that it takes.
  std::optional<double> alpha = {};
  std::optional<double> beta = {};
};

/// For Traits::refusal: the first of these names that is no activation.
std::string refuse_activations(const std::vector<std::string>& names);

}  // namespace tenon::onnx
