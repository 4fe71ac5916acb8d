#pragma once

#include "onnx/quantize/layers.hpp"

namespace tenon::onnx {

/// The parts of a graph that run on calibrated 8-bit activations.
struct Regions {
  /// Grows them from the calibrated layers across sums, pooling and concatenation.
  Regions(const Draft& draft, const std::vector<Layer>& layers, const std::set<std::string>& kept);

  /// The value whose range gives the scale of `value`.
  std::string scale_owner(std::string value) const;

  /// The values that are rounded to 8 bits.
  std::set<std::string> values;
  /// Those of them that a node of a region makes. All their readers get the rounded value.
  std::set<std::string> results;
  /// The positions of the nodes that read rounded values.
  std::set<size_t> nodes;
  /// Values that are only moved share a scale, so that their bytes need not change.
  std::map<std::string, std::string> shares_with;
};

}  // namespace tenon::onnx
