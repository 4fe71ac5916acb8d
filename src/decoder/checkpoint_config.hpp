#pragma once

#include "decoder/keys.hpp"
#include "decoder/weights.hpp"

namespace tenon::decoder {

/// The config.json of a checkpoint with these weights: the one that they came with, or for a GGUF
/// file its settings. Throws Unsupported if no checkpoint can hold the model.
Json checkpoint_config(const Weights& weights);

}  // namespace tenon::decoder
