#include "tenon/checkpoint.hpp"

#include <cmath>

#include "core/errors.hpp"
#include "tenon/autograd.hpp"
#include "tenon/creation.hpp"

// The model's arrays keep their names, so a checkpoint also serves as a file of weights.

namespace tenon {
namespace {

constexpr std::string_view reserved = "tenon.";
constexpr std::string_view optimizer_prefix = "tenon.optimizer.";
constexpr std::string_view generator_prefix = "tenon.generator.";
constexpr const char* version_key = "tenon.checkpoint";
constexpr std::string_view checkpoint_version = "1";

void require_free(std::string_view name) {
  require(!name.starts_with(reserved), "the name '", name, "' is reserved, like all that begin ",
          "with '", reserved, "'");
}

/// The state under its names in the file. All but the generators' arrays are the state's own.
NamedArrays flatten(const TrainingState& state) {
  NamedArrays arrays = state.model;
  for (const auto& [name, array] : state.model) {
    require_free(name);
    require(array.defined(), "the model's '", name, "' is undefined");
  }
  for (size_t i = 0; i < state.optimizers.size(); ++i) {
    const Optimizer* optimizer = state.optimizers[i];
    require(optimizer != nullptr, "optimiser ", i, " is null");
    for (const auto& [name, array] : optimizer->state()) {
      arrays[text(optimizer_prefix, i, ".", name)] = array;
    }
  }
  for (size_t i = 0; i < state.generators.size(); ++i) {
    const Generator* generator = state.generators[i];
    require(generator != nullptr, "generator ", i, " is null");
    arrays[text(generator_prefix, i)] = from_vector<int64_t>(
        {static_cast<int64_t>(generator->seed()), static_cast<int64_t>(generator->draws())});
  }
  return arrays;
}

void require_version(const Metadata& metadata) {
  const auto found = metadata.find(version_key);
  require<FileError>(found != metadata.end(),
                     "it is a safetensors file but no checkpoint; load_safetensors reads it");
  require<FileError>(found->second == checkpoint_version, "it has format version ", found->second,
                     ", but this Tenon reads version ", checkpoint_version);
}

std::string_view misfit(std::string_view name) {
  if (name.starts_with(optimizer_prefix)) return "it is a checkpoint of other optimisers: ";
  if (name.starts_with(generator_prefix)) return "it is a checkpoint of other generators: ";
  return "it is a checkpoint of another model: ";
}

void require_fit(const NamedArrays& stored, const NamedArrays& live, const TrainingState& state) {
  for (const auto& [name, array] : live) {
    require<FileError>(stored.contains(name), misfit(name), "it lacks '", name, "'");
    const NDArray& found = stored.at(name);
    require<FileError>(found.shape() == array.shape() && found.dtype() == array.dtype(),
                       misfit(name), "its '", name, "' is ", found.dtype(), found.shape(), ", not ",
                       array.dtype(), array.shape());
    require(array.is_writable(), "the model's '", name, "' cannot be written");
  }
  for (const auto& [name, array] : stored) {
    const bool is_passed_over = (name.starts_with(optimizer_prefix) && state.optimizers.empty()) ||
                                (name.starts_with(generator_prefix) && state.generators.empty());
    require<FileError>(is_passed_over || live.contains(name), misfit(name), "it also has '", name,
                       "'");
  }
  for (size_t i = 0; i < state.optimizers.size(); ++i) {
    const auto rate = stored.at(text(optimizer_prefix, i, ".learning_rate")).item<double>();
    const auto steps = stored.at(text(optimizer_prefix, i, ".steps")).item<int64_t>();
    require<FileError>(std::isfinite(rate) && rate >= 0 && steps >= 0 && steps < INT64_MAX,
                       "it is damaged: optimiser ", i, " has learning rate ", rate, " after ",
                       steps, " steps");
  }
}

}  // namespace

void save_checkpoint(const std::string& path, const TrainingState& state,
                     const Metadata& metadata) {
  try {
    for (const auto& [key, value] : metadata) require_free(key);
    Metadata all = metadata;
    all[version_key] = checkpoint_version;
    save_safetensors(path, flatten(state), all);
  } catch (...) {
    rethrow_within("save_checkpoint");
  }
}

Metadata load_checkpoint(const std::string& path, const TrainingState& state) {
  Metadata metadata;
  const NamedArrays stored = load_safetensors(path, &metadata);
  NamedArrays live;
  try {
    live = flatten(state);
    require_version(metadata);
    require_fit(stored, live, state);
  } catch (...) {
    rethrow_within(text("cannot load '", path, "'"));
  }

  const NoGrad no_grad;
  for (const std::string& name : live.names()) live.at(name).copy_from(stored.at(name));
  for (size_t i = 0; i < state.generators.size(); ++i) {
    const auto words = stored.at(text(generator_prefix, i)).to_vector<int64_t>();
    *state.generators[i] = Generator(words[0], words[1]);
  }
  std::erase_if(metadata, [](const auto& entry) { return entry.first.starts_with(reserved); });
  return metadata;
}

}  // namespace tenon
