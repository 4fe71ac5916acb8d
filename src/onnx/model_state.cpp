#include "onnx/model_state.hpp"

#include <algorithm>

#include "onnx/segments.hpp"

namespace tenon {

onnx::Planned::Planned(ModelInfo described, std::unique_ptr<Program> lowered)
    : info(std::move(described)), program(std::move(lowered)) {
  plan_segments(*program);
  for (size_t output = 0; output < program->main.outputs.size(); ++output)
    fresh_outputs.push_back(is_fresh(*program, program->main, output));
}

Model detail::ModelState::model_of(std::shared_ptr<const onnx::Planned> whole,
                                   std::shared_ptr<const onnx::Planned> part,
                                   const Settings& settings, std::shared_ptr<onnx::Series> series) {
  const auto state = std::make_shared<ModelState>();
  state->whole = std::move(whole);
  state->part = std::move(part);
  state->settings = settings;
  state->series = std::move(series);
  return Model(state);
}

Model Model::with_seed(uint64_t seed) const {
  return detail::ModelState::model_of(state_->whole, state_->part, state_->settings,
                                      std::make_shared<onnx::Series>(seed));
}

Model Model::with_outputs(const std::vector<std::string>& names) const {
  const onnx::Planned& whole = *state_->whole;
  if (names.empty()) onnx::fail({"with_outputs needs at least one name"});
  const std::map<std::string_view, onnx::Slot> slots(whole.program->names.begin(),
                                                     whole.program->names.end());
  ModelInfo described = whole.info;
  described.outputs.clear();
  onnx::Slots outputs;
  for (const std::string& name : names) {
    if (!slots.contains(name))
      onnx::fail({"the model has no value ", onnx::quote(name), " in its main graph"});
    if (std::ranges::count(described.outputs, name, &ValueInfo::name) > 0) continue;
    outputs.push_back(slots.at(name));
    const auto declared = std::ranges::find(whole.info.outputs, name, &ValueInfo::name);
    described.outputs.push_back(
        declared != whole.info.outputs.end() ? *declared : ValueInfo{.name = name, .type = "any"});
  }

  auto program = std::make_unique<onnx::Program>(*whole.program);
  onnx::keep_only(*program, std::move(outputs));
  described.inputs.clear();
  for (size_t input = 0; input < whole.info.inputs.size(); ++input) {
    if (std::ranges::count(program->main.inputs, whole.program->main.inputs[input]) > 0)
      described.inputs.push_back(whole.info.inputs[input]);
  }
  auto part = std::make_shared<const onnx::Planned>(std::move(described), std::move(program));
  return detail::ModelState::model_of(state_->whole, std::move(part), state_->settings,
                                      state_->series);
}

}  // namespace tenon
