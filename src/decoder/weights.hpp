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
  std::string name = {};  ///< As `linear_layers` gives it.
  /// If positive, `stored` has this many heads whose rows must be put back in a checkpoint's order.
  int64_t permuted_heads = 0;
  /// An adapter's factors for generating, with its scale in the second.
  NDArray narrowing = {};
  NDArray widening = {};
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

  /// In the order of `linear_layers`.
  std::vector<Projection*> projections();
  /// Throws unless the adapter fits, and puts the rows of query and key in the order that it has.
  void prepare_for(const Lora& adapter);
  /// Copies the values of an adapter for which it is prepared.
  void copy_factors(const Lora& adapter);

  DecoderInfo info;
  double epsilon;
  Rotation rotation;
  Projection embedding;
  std::vector<LayerWeights> layers;
  NDArray final_norm;
  Projection head;
  bool is_tied = false;  ///< The head is the table of embeddings.
  std::string folder;    ///< Empty for a GGUF file.
};

/// Those of a GGUF file or of a checkpoint, prepared for the adapter among the options.
Weights find_weights(const std::string& path, const DecoderOptions& options);

}  // namespace tenon::decoder
