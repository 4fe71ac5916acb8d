#include "onnx/training/state.hpp"

namespace tenon {

using Weight = detail::TrainableState::Weight;

NamedArrays TrainableModel::parameters() const {
  NamedArrays all = state_->arrays([](const Weight& weight) { return !weight.is_frozen; });
  if (!state_->adapter()) return all;
  for (const auto& [name, array] : state_->adapter()->parameters()) all[name] = array;
  return all;
}

NamedArrays TrainableModel::weights() const {
  return state_->arrays([](const Weight& weight) { return weight.role != onnx::Role::statistic; });
}

NamedArrays TrainableModel::statistics() const {
  return state_->arrays([](const Weight& weight) { return weight.role == onnx::Role::statistic; });
}

NamedArrays TrainableModel::state() const {
  NamedArrays all = parameters();
  const auto is_part = [](const Weight& weight) {
    return weight.may_have_changed || weight.role == onnx::Role::statistic;
  };
  for (const auto& [name, array] : state_->arrays(is_part)) all[name] = array;
  return all;
}

Generator& TrainableModel::generator() const { return state_->generator(); }

void TrainableModel::freeze(const std::vector<std::string>& patterns) {
  state_->set_frozen(patterns, true);
}

void TrainableModel::unfreeze(const std::vector<std::string>& patterns) {
  state_->set_frozen(patterns, false);
}

void TrainableModel::replace(const std::string& name, const NDArray& array) {
  state_->replace(name, array);
}

NamedArrays TrainableModel::forward(const NamedArrays& inputs,
                                    const ForwardOptions& options) const {
  const Model model = state_->model(options.training, chosen_outputs_);
  state_->be_watched();
  state_->require_gradients(model, inputs);
  return model.run(inputs);
}

TrainableModel TrainableModel::with_outputs(const std::vector<std::string>& names) const {
  if (names.empty()) onnx::fail({"with_outputs needs at least one name"});
  TrainableModel part = *this;
  part.info_ = std::make_shared<const ModelInfo>(state_->model(false, names).info());
  part.chosen_outputs_ = names;
  return part;
}

std::vector<LinearLayer> TrainableModel::linear_layers() const { return state_->linear_layers(); }

void TrainableModel::set_adapter(const Lora& adapter) { state_->set_adapter(adapter); }

std::optional<Lora> TrainableModel::adapter() const { return state_->adapter(); }

void TrainableModel::merge_adapter() { state_->merge_adapter(); }

void TrainableModel::save(const std::string& path, const SaveOptions& options) const {
  state_->save(path, options);
}

TrainableModel load_trainable(const std::string& path, const TrainableOptions& options) {
  const MappedFile file(path);
  return detail::TrainableState::load(file, {}, onnx::Weights(path, file), onnx::quote(path),
                                      options);
}

TrainableModel load_trainable(std::span<const std::byte> bytes, const TrainableOptions& options) {
  return detail::TrainableState::load({}, std::string(onnx::view_of(bytes)),
                                      onnx::Weights(options.model.data_folder), onnx::in_memory,
                                      options);
}

}  // namespace tenon
