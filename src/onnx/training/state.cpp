#include "onnx/training/state.hpp"

#include <fnmatch.h>

#include <algorithm>

#include "tenon/autograd.hpp"
#include "tenon/creation.hpp"
#include "tenon/ops/binary.hpp"
#include "tenon/ops/views.hpp"

namespace tenon::detail {
namespace {

using onnx::fail;
using onnx::quote;

/// It makes no call that a trace or `grad` would see.
NDArray plain_copy(const NDArray& array) {
  std::string bytes(array.size() * size_of(array.dtype()), '\0');
  array.read(bytes.data(), array.dtype());
  return from_bytes(bytes.data(), bytes.size(), array.shape(), array.dtype());
}

bool is_recorded(const NDArray& array) {
  const NDArray view = reshape(array, array.shape());
  return view.requires_grad() || is_traced(view);
}

}  // namespace

TrainableModel TrainableState::load(std::optional<MappedFile> file, std::string bytes,
                                    onnx::Weights weights, const std::string& label,
                                    const TrainableOptions& options) {
  onnx::settings_of(options.model);
  if (options.recompute && !options.model.compile)
    fail({"only a model that is compiled can recompute"});
  TrainableModel model;
  model.state_ = std::make_shared<TrainableState>(std::move(file), std::move(bytes),
                                                  std::move(weights), options);
  TrainableState& state = *model.state_;
  onnx::with_model(state.bytes(), label, [&](onnx::ModelFile parsed) {
    state.file_ = std::move(parsed);
    onnx::separate_weights(state.file_.graph, state.new_names_);
    const std::shared_ptr<const onnx::Planned> planned = state.plan(false);
    model.info_ = std::make_shared<const ModelInfo>(planned->info);
    state.quantizes_ = std::ranges::any_of(planned->program->steps, onnx::quantizes);
    for (const auto& [tensor, role] : onnx::find_roles(state.file_.graph, *planned->program)) {
      Weight& weight =
          state.weights_.emplace_back(Weight{tensor, role, role != onnx::Role::parameter});
      if (role == onnx::Role::statistic) state.own(weight);
    }
  });
  state.set_frozen(options.frozen, true);
  return model;
}

const onnx::ModelFile& TrainableState::file() const {
  char first = 0;
  if (mapped_) mapped_->read(0, 1, &first);
  return file_;
}

std::shared_ptr<const onnx::Planned> TrainableState::plan(bool is_training) {
  onnx::Adaptation adaptation{is_training, adapter_, {}, arrays_};
  for (const onnx::LinearNode& linear :
       adapter_ ? onnx::find_linear_nodes(file().graph) : std::vector<onnx::LinearNode>{}) {
    if (adapter_->adapts(linear.layer.name)) adaptation.layers[linear.node] = linear.layer.name;
  }
  return onnx::plan_model(file(), reader_, options_.model, &adaptation, options_.recompute);
}

void TrainableState::forget_models() {
  models_.clear();
  // This counts as a write, and is no call that a trace would see.
  revision_.mutable_data<float>();
  revision_.freeze();
}

void TrainableState::be_watched() const { reshape(revision_, {}); }

void TrainableState::put(Weight& weight, NDArray array) {
  arrays_[weight.tensor] = array.set_requires_grad(!weight.is_frozen);
  weight.is_own = true;
  forget_models();
}

NDArray TrainableState::own(Weight& weight) {
  if (!weight.is_own) put(weight, plain_copy(arrays_.at(weight.tensor)));
  return arrays_.at(weight.tensor);
}

NamedArrays TrainableState::arrays(bool (*is_wanted)(const Weight& weight)) {
  const std::lock_guard lock(mutex_);
  file();
  NamedArrays named;
  for (Weight& weight : weights_) {
    if (!is_wanted(weight)) continue;
    named[std::string(weight.tensor->name)] = own(weight);
    weight.may_have_changed |= !weight.is_frozen;
  }
  return named;
}

void TrainableState::set_frozen(const std::vector<std::string>& patterns, bool is_frozen) {
  file();
  std::vector<Weight*> chosen;
  for (const std::string& pattern : patterns) {
    const size_t before = chosen.size();
    std::string escaped;
    for (const char letter : pattern)
      (escaped += letter == '[' || letter == '\\' ? "\\" : "") += letter;
    for (Weight& weight : weights_) {
      const std::string name(weight.tensor->name);
      if (weight.role == onnx::Role::statistic) continue;
      // A wide pattern should not start training constants.
      const bool may_match = is_frozen || weight.role == onnx::Role::parameter;
      if (name == pattern || (may_match && fnmatch(escaped.c_str(), name.c_str(), 0) == 0))
        chosen.push_back(&weight);
    }
    if (chosen.size() == before && pattern != "*")
      fail({"no weight of the model has a name like ", quote(pattern)});
  }
  for (Weight* weight : chosen) {
    weight->is_frozen = is_frozen;
    if (weight->is_own)
      arrays_.at(weight->tensor).set_requires_grad(!is_frozen);
    else if (!is_frozen)
      forget_models();
  }
}

void TrainableState::replace(const std::string& name, const NDArray& array) {
  file();
  const auto weight =
      std::ranges::find(weights_, name, [](const Weight& each) { return each.tensor->name; });
  if (weight == weights_.end()) fail({"the model has no floating-point weight ", quote(name)});
  onnx::Tensor& tensor = *weight->tensor;
  const NDArray old = arrays_.at(&tensor);
  if (array.dtype() != old.dtype() || array.rank() != old.rank()) {
    fail({"the weight ", quote(name), " is ", old.dtype(), old.shape(), ", so ", array.dtype(),
          array.shape(), " cannot replace it"});
  }
  const NDArray copy = plain_copy(array);
  const std::vector<int64_t> dims =
      std::exchange(tensor.dims, {copy.shape().begin(), copy.shape().end()});
  try {
    if (adapter_) adapter_->require_fit(linear_layers());
  } catch (...) {
    tensor.dims = dims;
    throw;
  }
  has_new_shapes_ = has_new_shapes_ || tensor.dims != dims;
  put(*weight, copy);
  weight->may_have_changed = true;
}

std::vector<LinearLayer> TrainableState::linear_layers() {
  std::vector<LinearLayer> layers;
  for (const onnx::LinearNode& linear : onnx::find_linear_nodes(file().graph)) {
    if (std::ranges::count(layers, linear.layer.name, &LinearLayer::name) == 0)
      layers.push_back(linear.layer);
  }
  return layers;
}

void TrainableState::set_adapter(const Lora& adapter) {
  adapter.require_fit(linear_layers());
  set_frozen({"*"}, true);
  adapter_ = adapter;
  forget_models();
}

void TrainableState::merge_adapter() {
  if (!adapter_) fail({"the model has no adapter to merge"});
  std::map<Weight*, onnx::LinearNode> merged;
  for (const onnx::LinearNode& linear : onnx::find_linear_nodes(file().graph)) {
    if (!adapter_->adapts(linear.layer.name)) continue;
    const auto weight = std::ranges::find(weights_, linear.weight, &Weight::tensor);
    if (!linear.can_merge || weight == weights_.end()) {
      fail<Unsupported>(
          {"the adapter cannot be merged into ", quote(linear.layer.name), ", whose weight ",
           quote(linear.weight->name),
           " is quantised, cast or used elsewhere too; save writes it as nodes of its own"});
    }
    merged.emplace(&*weight, linear);
  }
  for (auto& [weight, linear] : merged) own(*weight);
  const NoGrad no_grad;
  const Scope in_f32({.precision = Precision::f32});
  for (auto& [weight, linear] : merged) {
    linear.layer.transposed = linear.is_input_major;
    NDArray array = own(*weight);
    weight->may_have_changed = true;
    const DType wide = array.dtype() == DType::f64 ? DType::f64 : DType::f32;
    array.copy_from(array.astype(wide) + adapter_->delta(linear.layer).astype(wide));
  }
  adapter_.reset();
  forget_models();
}

Model TrainableState::model(bool is_training, const std::vector<std::string>& outputs) {
  const std::lock_guard lock(mutex_);
  if (const auto known = models_.find({is_training, outputs}); known != models_.end())
    return known->second;
  if (!outputs.empty())
    return models_
        .emplace(std::pair(is_training, outputs), model(is_training, {}).with_outputs(outputs))
        .first->second;
  arrays([](const Weight& weight) { return !weight.is_frozen; });
  const std::shared_ptr<const onnx::Planned> whole = plan(is_training);
  if (is_training) onnx::require_own_statistics(*whole->program);
  const auto series = std::make_shared<onnx::Series>(std::nullopt);
  series->generator = generator_;
  return models_
      .emplace(std::pair(is_training, outputs),
               ModelState::model_of(whole, whole, onnx::settings_of(options_.model), series))
      .first->second;
}

void TrainableState::require_gradients(const Model& model, const NamedArrays& inputs) {
  if (!quantizes_) return;
  const onnx::Program& program = *ModelState::of(model).part->program;
  std::map<onnx::Slot, std::string> tracked;
  for (const auto& [name, slot] : program.names) {
    const NDArray& array = inputs.contains(name) ? inputs.at(name) : program.values[slot].array;
    if (array.defined() && array.requires_grad() && is_recorded(array)) tracked[slot] = name;
  }
  for (const onnx::Step& step : program.steps) {
    if (!step.adapted_layer.empty() && is_recorded(program.adapter->parameters().begin()->second))
      tracked[step.outputs[0]] = step.adapted_layer;
  }
  onnx::require_no_quantization(program, std::move(tracked));
}

}  // namespace tenon::detail
