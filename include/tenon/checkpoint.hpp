#pragma once

#include "tenon/io.hpp"
#include "tenon/optimizers.hpp"
#include "tenon/random.hpp"

namespace tenon {

/// What a run needs to continue: `{weights, {&optimizer}, {&generator}}`.
struct TrainingState {
  NamedArrays model = {};  ///< Parameters and running statistics.
  std::vector<Optimizer*> optimizers = {};
  std::vector<Generator*> generators = {};
};

/// Saves the state and the caller's metadata as a safetensors file, which replaces the old one in
/// one step or not at all. Names and keys that begin with "tenon." are reserved.
TENON_API void save_checkpoint(const std::string& path, const TrainingState& state,
                               const Metadata& metadata = {});

/// Overwrites the state with a checkpoint's, in place, and returns the caller's metadata. A file
/// that does not fit throws FileError and changes nothing. With no optimisers, or no generators,
/// those in the file are passed over.
TENON_API Metadata load_checkpoint(const std::string& path, const TrainingState& state);

}  // namespace tenon
