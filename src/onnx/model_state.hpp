#pragma once

#include "onnx/program.hpp"

namespace tenon {

struct detail::ModelState {
  ModelInfo info;
  Settings settings;
  std::unique_ptr<const onnx::Program> program;

  Model into_model() && { return Model(std::make_shared<ModelState>(std::move(*this))); }
};

}  // namespace tenon
