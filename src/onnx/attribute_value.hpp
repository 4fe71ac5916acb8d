#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tenon::onnx {

/// The numbers or text of an attribute. A single value is a list of one.
struct AttributeValue {
  /// ONNX's numbers for them.
  enum Kind { none, real, integer, string, tensor, graph, reals, integers, strings };

  int64_t kind = none;
  std::vector<int64_t> integer_values;
  std::vector<double> real_values;
  std::vector<std::string> text_values;
};

}  // namespace tenon::onnx
