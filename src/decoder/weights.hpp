#pragma once

#include "decoder/source.hpp"

namespace tenon::decoder {

/// A matrix, and its bias if it has one.
struct Projection {
  /// Rounds it if need be. In a compiled function that is done once, on the way to its packing.
  BlockWeight held() const;

  BlockWeight stored;
  BlockFormat format = BlockFormat::dense;  ///< In which it is held.
  int64_t features = 0;
  NDArray bias = {};
};

struct LayerWeights {
  NDArray attention_norm;
  std::vector<Projection> query_key_value;
  NDArray query_norm;
  NDArray key_norm;
  Projection output;
  NDArray feed_forward_norm;
  std::vector<Projection> gate_and_up;
  Projection down;
  int64_t window = 0;
};

/// A source's tensors by their roles. They are still unread.
struct Weights {
  /// Throws on one that is missing, has another shape than the settings give it, or has no role.
  Weights(Source source, const DecoderOptions& options);

  /// Reads the norms and the biases, as f32. Each trace would else read the small ones again.
  void read_vectors();

  DecoderInfo info;
  double epsilon;
  Rotation rotation;
  Projection embedding;
  std::vector<LayerWeights> layers;
  NDArray final_norm;
  Projection head;
};

}  // namespace tenon::decoder
