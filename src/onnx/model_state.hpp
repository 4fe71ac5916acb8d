#pragma once

#include "onnx/program.hpp"

namespace tenon {

struct detail::ModelState {
  ModelInfo info;
  Settings settings;
  std::unique_ptr<const onnx::Program> program;
  std::vector<bool> fresh_outputs;  ///< Those that need no copy when the model runs in segments.

  Model into_model() && { return Model(std::make_shared<ModelState>(std::move(*this))); }
};

}  // namespace tenon
