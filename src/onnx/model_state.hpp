#pragma once

#include "onnx/program.hpp"

namespace tenon {

struct Model::State {
  ModelInfo info;
  Settings settings;
  std::unique_ptr<const onnx::Program> program;
};

}  // namespace tenon
