#pragma once

#include "decoder/rotation.hpp"
#include "tenon/decoder.hpp"
#include "tenon/gguf.hpp"

namespace tenon::decoder {

/// What a kind of file calls the tensors. ".weight" or ".bias" follows each.
struct TensorNames {
  const char* embedding;
  const char* final_norm;
  const char* head;
  const char* layers;  ///< The layer's number and a dot follow, and then one of the rest.
  const char* attention_norm;
  const char* query;
  const char* key;
  const char* value;
  const char* query_norm;
  const char* key_norm;
  const char* output;
  const char* feed_forward_norm;
  const char* gate;
  const char* up;
  const char* down;
};

inline constexpr TensorNames checkpoint_names{.embedding = "model.embed_tokens",
                                              .final_norm = "model.norm",
                                              .head = "lm_head",
                                              .layers = "model.layers.",
                                              .attention_norm = "input_layernorm",
                                              .query = "self_attn.q_proj",
                                              .key = "self_attn.k_proj",
                                              .value = "self_attn.v_proj",
                                              .query_norm = "self_attn.q_norm",
                                              .key_norm = "self_attn.k_norm",
                                              .output = "self_attn.o_proj",
                                              .feed_forward_norm = "post_attention_layernorm",
                                              .gate = "mlp.gate_proj",
                                              .up = "mlp.up_proj",
                                              .down = "mlp.down_proj"};

/// A model as its files describe it. No weight has been read, nor compared with the settings.
struct Source {
  DecoderInfo info;  ///< Up to the end tokens.
  double epsilon = 0;
  Rotation rotation;
  /// The sliding window of each layer, or 0. Layers past the end have the last.
  std::vector<int64_t> windows = {0};

  // What must be among the tensors. If they have more biases, or a head, those are used too.
  bool has_own_head = false;
  bool has_head_norms = false;
  bool has_attention_input_bias = false;
  bool has_attention_output_bias = false;
  bool has_feed_forward_bias = false;

  const TensorNames* names = nullptr;
  std::map<std::string, GgufTensor> tensors;
  std::string folder = {};  ///< Of a checkpoint.
};

Source read_checkpoint(const std::string& folder);
Source read_gguf(Gguf file);

}  // namespace tenon::decoder
