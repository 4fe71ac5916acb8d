#include "support/checkpoint.hpp"

#include <filesystem>

#include "support/arrays.hpp"
#include "tenon/io.hpp"

namespace tenon::testing {

std::string write_small_checkpoint(const std::string& folder) {
  std::filesystem::create_directories(folder);
  write_file(folder + "/config.json", R"({
    "model_type": "llama", "num_hidden_layers": 2, "hidden_size": 64, "intermediate_size": 96,
    "num_attention_heads": 4, "num_key_value_heads": 2, "vocab_size": 100, "eos_token_id": 99,
    "max_position_embeddings": 600})");
  NamedArrays weights;
  const auto add = [&](const std::string& name, const Shape& shape) {
    const bool is_norm = shape.size() == 1;
    weights[name + ".weight"] =
        seeded(shape, weights.size(), DType::bf16, is_norm ? 0.5 : -0.3, is_norm ? 1.5 : 0.3);
  };
  add("model.embed_tokens", {100, 64});
  for (const std::string layer : {"model.layers.0.", "model.layers.1."}) {
    for (const char* name : {"input_layernorm", "post_attention_layernorm"})
      add(layer + name, {64});
    for (const char* name : {"self_attn.q_proj", "self_attn.o_proj"}) add(layer + name, {64, 64});
    for (const char* name : {"self_attn.k_proj", "self_attn.v_proj"}) add(layer + name, {32, 64});
    for (const char* name : {"mlp.gate_proj", "mlp.up_proj"}) add(layer + name, {96, 64});
    add(layer + "mlp.down_proj", {64, 96});
  }
  add("model.norm", {64});
  add("lm_head", {100, 64});
  save_safetensors(folder + "/model.safetensors", weights);
  return folder;
}

}  // namespace tenon::testing
