#pragma once

#include "onnx/draws.hpp"
#include "onnx/program.hpp"

namespace tenon {
namespace onnx {

/// A program that is ready to run, and what it takes and gives.
struct Planned {
  /// Plans the program's segments.
  Planned(ModelInfo described, std::unique_ptr<Program> lowered);

  ModelInfo info;
  std::unique_ptr<Program> program;
  std::vector<bool> fresh_outputs;  ///< Those that need no copy when the model runs in segments.
};

}  // namespace onnx

struct detail::ModelState {
  static Model model_of(std::shared_ptr<const onnx::Planned> whole,
                        std::shared_ptr<const onnx::Planned> part, const Settings& settings,
                        std::shared_ptr<onnx::Series> series);

  static const ModelState& of(const Model& model) { return *model.state_; }

  std::shared_ptr<const onnx::Planned> whole;  ///< As the file has it.
  std::shared_ptr<const onnx::Planned> part;   ///< What runs.
  Settings settings;
  std::shared_ptr<onnx::Series> series;
};

}  // namespace tenon
