#pragma once

#include <functional>

#include "onnx/lower.hpp"
#include "onnx/model_state.hpp"

namespace tenon::onnx {

/// Calls `action` on the parsed model, and says in any error which model that was.
void with_model(std::string_view bytes, const std::string& label,
                const std::function<void(ModelFile file)>& action);

/// Throws if the options are not valid.
Settings settings_of(const ModelOptions& options);

/// Lowers a model and plans its segments. Throws Unsupported with everything that Tenon lacks.
std::shared_ptr<const Planned> plan_model(const ModelFile& file, Weights& weights,
                                          const ModelOptions& options,
                                          const Adaptation* adaptation = nullptr,
                                          bool recompute = false);

std::string_view view_of(std::span<const std::byte> bytes);

inline constexpr const char* in_memory = "the model in memory";

}  // namespace tenon::onnx
