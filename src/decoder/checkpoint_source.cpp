// A checkpoint's folder, as transformers saves it. What a setting means, and its default, are as
// there.

#include <filesystem>

#include "decoder/keys.hpp"
#include "decoder/source.hpp"
#include "tenon/io.hpp"

namespace tenon::decoder {
namespace {

namespace fs = std::filesystem;

/// Settings with which related models change the arithmetic. Others, such as those for training,
/// mean nothing to transformers either when it runs these architectures.
void refuse_variations(Keys& keys) {
  const std::string activation = keys.text("hidden_act", "silu");
  if (activation != "silu" && activation != "swish") keys.refuse("hidden_act");
  if (!keys["quantization_config"].is_null())
    keys.refuse("quantization_config", "load the unquantised checkpoint, or a GGUF file");
  for (const char* key :
       {"attn_logit_softcapping", "final_logit_softcapping", "attention_multiplier", "clip_qkv",
        "query_pre_attn_scalar", "attention_chunk_size", "dual_chunk_attention_config",
        "no_rope_layers", "scale_depth", "per_layer_config"}) {
    keys.allow_only(key, nullptr);
  }
  for (const char* key : {"partial_rotary_factor", "embedding_multiplier", "residual_multiplier",
                          "logits_scaling", "logit_scale", "scale_emb"}) {
    keys.allow_only(key, 1);
  }
  for (const char* key : {"rope_interleaved", "use_mrope", "use_bidirectional_attention",
                          "is_encoder_decoder", "add_cross_attention", "alibi"}) {
    keys.allow_only(key, false);
  }
  for (const char* key : {"num_local_experts", "num_experts"}) keys.allow_only(key, 0);
  keys.allow_only("is_causal", true);
}

void read_yarn(Keys& keys, double context, Rotation& rotation) {
  rotation.scaling = Rotation::Scaling::yarn;
  rotation.factor = keys.number("factor", context / rotation.original_context);
  rotation.many_turns = keys.number("beta_fast", rotation.many_turns);
  rotation.few_turns = keys.number("beta_slow", rotation.few_turns);
  rotation.whole_pairs = keys.flag("truncate", true);
  const auto strength = [&](const char* key) { return keys[key] == 0 ? 0 : keys.number(key, 0); };
  const double above = strength("mscale");
  const double below = strength("mscale_all_dim");
  const double usual = above > 0 && below > 0
                           ? yarn_gain(rotation.factor, above) / yarn_gain(rotation.factor, below)
                           : yarn_gain(rotation.factor);
  rotation.gain = keys.number("attention_factor", usual);
  keys.flag("finetuned");
}

Rotation read_rotation(Keys& config, const DecoderInfo& info) {
  const auto table = [&](const std::string& name) {
    return Keys(config[name].is_null() ? Json::object() : config[name], name + ".");
  };
  Keys keys = table(config["rope_scaling"].empty() ? "rope_parameters" : "rope_scaling");
  Rotation rotation{.pairs = info.head_size / 2};
  // Users add the older table to a config that has the base in the newer one.
  const double base =
      table("rope_parameters").number("rope_theta", config.number("rope_theta", rotation.base));
  rotation.base = keys.number("rope_theta", base);
  rotation.original_context =
      static_cast<double>(config.size("original_max_position_embeddings",
                                      keys.size("original_max_position_embeddings", info.context)));
  keys.allow_only("partial_rotary_factor", 1);
  const std::string kind = keys.text("rope_type", keys.text("type", "default"));
  if (kind == "linear") {
    rotation.scaling = Rotation::Scaling::linear;
    rotation.factor = keys.number("factor");
  } else if (kind == "llama3") {
    rotation.scaling = Rotation::Scaling::llama3;
    rotation.factor = keys.number("factor");
    rotation.few_turns = keys.number("low_freq_factor");
    rotation.many_turns = keys.number("high_freq_factor");
  } else if (kind == "yarn") {
    read_yarn(keys, static_cast<double>(info.context), rotation);
  } else if (kind != "default") {
    keys.refuse(keys["rope_type"].is_null() ? "type" : "rope_type",
                "it has linear, llama3 and yarn");
  }
  keys.allow_no_others();
  return rotation;
}

std::vector<int64_t> read_windows(const Json& config, Keys& keys, const DecoderInfo& info) {
  const bool is_qwen = info.architecture.starts_with("qwen");
  const bool is_llama = info.architecture == "llama";
  const bool has_default = !is_llama && !config.contains("sliding_window");
  const bool slides = !is_qwen || keys.flag("use_sliding_window");
  const int64_t window = slides ? keys.size("sliding_window", has_default ? 4096 : 0) : 0;
  if (is_llama && window > 0 && window < info.context) keys.refuse("sliding_window");

  std::vector<int64_t> windows;
  const Json& kinds = keys["layer_types"];
  for (const Json& kind : kinds) {
    if (kind != "full_attention" && (kind != "sliding_attention" || window == 0))
      keys.refuse("layer_types", "one is " + shown(kind));
    windows.push_back(kind == "full_attention" ? 0 : window);
  }
  if (!kinds.is_null() && std::ssize(windows) != info.layers)
    throw FileError("the setting \"layer_types\" does not have an entry for each layer");
  if (!windows.empty()) return windows;
  if (is_qwen && window > 0 && keys["max_window_layers"] != 0)
    windows.resize(std::min(keys.size("max_window_layers", 28), info.layers));
  windows.push_back(window);
  return windows;
}

std::map<std::string, GgufTensor> map_tensors(const fs::path& folder) {
  fs::path path = folder / "model.safetensors";
  std::error_code ignored;
  if (!fs::exists(path, ignored)) path += ".index.json";
  if (!fs::exists(path, ignored))
    throw FileError("it has neither model.safetensors nor model.safetensors.index.json");
  std::map<std::string, GgufTensor> tensors;
  for (const auto& [name, array] : map_safetensors(path)) {
    // Old checkpoints hold these, which follow from the settings.
    if (!name.ends_with("rotary_emb.inv_freq"))
      tensors[name] = {array.shape(), BlockFormat::dense, array};
  }
  return tensors;
}

Tokens read_end_tokens(const fs::path& folder, Keys& config) {
  const fs::path path = folder / "generation_config.json";
  std::error_code ignored;
  const Tokens own =
      fs::exists(path, ignored) ? Keys(read_json(path)).tokens("eos_token_id") : Tokens{};
  return own.empty() ? config.tokens("eos_token_id") : own;
}

}  // namespace

Source read_checkpoint(const std::string& folder) {
  const Json config = read_json(fs::path(folder) / "config.json");
  Keys keys(config);
  Source source{.names = &checkpoint_names, .folder = folder};
  DecoderInfo& info = source.info;
  const std::string& kind = info.architecture = keys.text("model_type");
  if (kind != "llama" && kind != "mistral" && kind != "qwen2" && kind != "qwen3")
    keys.refuse("model_type", "its architectures are llama, mistral, qwen2 and qwen3");
  refuse_variations(keys);
  source.tensors = map_tensors(folder);

  info.layers = keys.size("num_hidden_layers");
  if (info.layers > std::ssize(source.tensors)) {
    throw FileError("the setting \"num_hidden_layers\" is " + std::to_string(info.layers) +
                    ", but there are only " + std::to_string(source.tensors.size()) + " tensors");
  }
  info.width = keys.size("hidden_size");
  info.feed_forward_width = keys.size("intermediate_size");
  info.heads = keys.size("num_attention_heads");
  info.key_heads = keys.size("num_key_value_heads", info.heads);
  info.head_size = keys.size("head_dim", kind == "qwen3" ? 128 : info.width / info.heads);
  info.vocabulary = keys.size("vocab_size");
  info.context = keys.size("max_position_embeddings", kind == "llama"     ? 2048
                                                      : kind == "mistral" ? 131072
                                                                          : 32768);
  info.end_tokens = read_end_tokens(folder, keys);
  source.epsilon = keys.number("rms_norm_eps", 1e-6);
  source.rotation = read_rotation(keys, info);
  source.windows = read_windows(config, keys, info);
  source.has_own_head = !keys.flag("tie_word_embeddings");
  source.has_head_norms = kind == "qwen3";
  source.has_attention_output_bias =
      (kind == "llama" || kind == "qwen3") && keys.flag("attention_bias");
  source.has_attention_input_bias = kind == "qwen2" || source.has_attention_output_bias;
  source.has_feed_forward_bias = kind == "llama" && keys.flag("mlp_bias");
  return source;
}

}  // namespace tenon::decoder
