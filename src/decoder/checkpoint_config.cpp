#include "decoder/checkpoint_config.hpp"

#include <cctype>

namespace tenon::decoder {
namespace {

[[noreturn]] void refuse_as_checkpoint(const std::string& what) {
  throw Unsupported("a checkpoint's settings cannot express " + what +
                    "; merge into the checkpoint that the GGUF file was made from");
}

Json rotation_settings(const Rotation& rotation) {
  if (rotation.divisors.defined()) refuse_as_checkpoint("the tensor \"rope_freqs.weight\"");
  Json settings = Json::object();
  settings["rope_type"] = "default";
  settings["rope_theta"] = rotation.base;
  if (rotation.scaling == Rotation::Scaling::yarn) {
    settings["rope_type"] = "yarn";
    settings["factor"] = rotation.factor;
    settings["original_max_position_embeddings"] = static_cast<int64_t>(rotation.original_context);
    settings["beta_fast"] = rotation.many_turns;
    settings["beta_slow"] = rotation.few_turns;
    settings["attention_factor"] = rotation.gain;
  } else if (rotation.scaling == Rotation::Scaling::linear && rotation.factor != 1) {
    settings["rope_type"] = "linear";
    settings["factor"] = rotation.factor;
  }
  return settings;
}

/// Gives the settings for the biases, each of which must be wherever the architecture then has one.
void add_bias_settings(const Weights& weights, const std::string& kind, Json& config) {
  const LayerWeights& first = weights.layers.front();
  const bool in_attention = (kind == "llama" || kind == "qwen3") && first.output.bias.defined();
  const bool in_feed_forward = kind == "llama" && first.down.bias.defined();
  const auto expect = [](const Projection& projection, bool has_bias) {
    if (projection.bias.defined() != has_bias)
      refuse_as_checkpoint("which layers have a bias, as at " + shown(projection.name));
  };
  for (const LayerWeights& layer : weights.layers) {
    for (const Projection& input : layer.query_key_value)
      expect(input, in_attention || kind == "qwen2");
    expect(layer.output, in_attention);
    for (const Projection& widening : layer.gate_and_up) expect(widening, in_feed_forward);
    expect(layer.down, in_feed_forward);
  }
  expect(weights.head, false);
  if (in_attention) config["attention_bias"] = true;
  if (in_feed_forward) config["mlp_bias"] = true;
}

Json config_from_settings(const Weights& weights) {
  const DecoderInfo& info = weights.info;
  if (2 * weights.rotation.pairs != info.head_size)
    refuse_as_checkpoint("that only a part of each head is rotated");
  const int64_t window = weights.layers.front().window;
  const bool is_mistral = window > 0 && window < info.context;
  const std::string kind = is_mistral ? "mistral" : info.architecture;
  std::string model_class = kind + "ForCausalLM";
  model_class[0] = static_cast<char>(std::toupper(model_class[0]));

  Json config = Json::object();
  config["model_type"] = kind;
  config["architectures"] = Json::array({model_class});
  config["num_hidden_layers"] = info.layers;
  config["hidden_size"] = info.width;
  config["intermediate_size"] = info.feed_forward_width;
  config["num_attention_heads"] = info.heads;
  config["num_key_value_heads"] = info.key_heads;
  config["head_dim"] = info.head_size;
  config["vocab_size"] = info.vocabulary;
  config["max_position_embeddings"] = info.context;
  config["eos_token_id"] = info.end_tokens.empty() ? Json() : Json(info.end_tokens);
  config["rms_norm_eps"] = weights.epsilon;
  config["rope_parameters"] = rotation_settings(weights.rotation);
  // Where transformers looked for them before version 5.
  config["rope_theta"] = weights.rotation.base;
  if (config["rope_parameters"].contains("factor"))
    config["rope_scaling"] = config["rope_parameters"];
  if (is_mistral) config["sliding_window"] = window;
  add_bias_settings(weights, kind, config);
  return config;
}

}  // namespace

Json checkpoint_config(const Weights& weights) {
  return weights.folder.empty() ? config_from_settings(weights)
                                : read_json(weights.folder + "/config.json");
}

}  // namespace tenon::decoder
