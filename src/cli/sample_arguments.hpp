#pragma once

#include "cli/arguments.hpp"
#include "tenon/onnx.hpp"

namespace tenon::cli {

/// The options that give a model the inputs of many runs.
class SampleArguments {
 public:
  void declare(const Arguments& arguments);

  /// At least one sample.
  std::vector<NamedArrays> read(const std::vector<ValueInfo>& inputs) const;

 private:
  std::vector<std::string> paths_;
  std::optional<int> batch_;
};

}  // namespace tenon::cli
