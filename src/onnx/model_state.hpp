#pragma once

#include <atomic>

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
  /// A model with no runs yet. Without a seed it gets one from the system.
  static Model model_of(std::shared_ptr<const onnx::Planned> whole,
                        std::shared_ptr<const onnx::Planned> part, const Settings& settings,
                        std::optional<uint64_t> seed);

  std::shared_ptr<const onnx::Planned> whole;  ///< As the file has it.
  std::shared_ptr<const onnx::Planned> part;   ///< What runs.
  Settings settings;
  std::optional<uint64_t> chosen_seed;
  uint64_t seed = 0;
  mutable std::atomic<uint64_t> runs = 0;
};

}  // namespace tenon
