// A decoder in a GGUF file. A key has the default that it has in llama.cpp, and means what the
// setting from which it was converted means.

#include <algorithm>

#include "decoder/keys.hpp"
#include "decoder/source.hpp"

namespace tenon::decoder {
namespace {

constexpr TensorNames gguf_names{.embedding = "token_embd",
                                 .final_norm = "output_norm",
                                 .head = "output",
                                 .layers = "blk.",
                                 .attention_norm = "attn_norm",
                                 .query = "attn_q",
                                 .key = "attn_k",
                                 .value = "attn_v",
                                 .query_norm = "attn_q_norm",
                                 .key_norm = "attn_k_norm",
                                 .output = "attn_output",
                                 .feed_forward_norm = "ffn_norm",
                                 .gate = "ffn_gate",
                                 .up = "ffn_up",
                                 .down = "ffn_down"};

/// No setting that Tenon reads is a list, so lists are left empty.
Keys keys_under(const Gguf& file, const std::string& prefix) {
  const auto as_json = []<class T>(const T& value) {
    if constexpr (std::is_arithmetic_v<T> || std::is_same_v<T, std::string>)
      return Json(value);
    else
      return Json::array();
  };
  Json values = Json::object();
  for (const auto& [key, value] : file.metadata) {
    if (key.starts_with(prefix)) values[key.substr(prefix.size())] = std::visit(as_json, value);
  }
  return Keys(std::move(values), prefix);
}

Rotation read_gguf_rotation(Keys& keys, const DecoderInfo& info) {
  const int64_t turned = keys.size("rope.dimension_count", info.head_size);
  if (turned > info.head_size || turned % 2 != 0) keys.refuse("rope.dimension_count");
  // For llama the rows of query and key are permuted, so that neighbours turn together.
  Rotation rotation{.pairs = turned / 2, .interleaved = info.architecture == "llama"};
  rotation.base = keys.number("rope.freq_base", rotation.base);
  if (keys["rope.scaling.factor"] != 0)
    rotation.factor = keys.number("rope.scaling.factor", keys.number("rope.scale_linear", 1));
  rotation.original_context =
      static_cast<double>(keys.size("rope.scaling.original_context_length", info.context));
  keys.flag("rope.scaling.finetuned");
  keys.allow_only("rope.scaling.attn_factor", 1);
  const std::string kind = keys.text("rope.scaling.type", "linear");
  if (kind == "linear") {
    rotation.scaling = Rotation::Scaling::linear;
  } else if (kind == "yarn") {
    rotation.scaling = Rotation::Scaling::yarn;
    rotation.many_turns = keys.number("rope.scaling.yarn_beta_fast", rotation.many_turns);
    rotation.few_turns = keys.number("rope.scaling.yarn_beta_slow", rotation.few_turns);
    rotation.gain = keys.number("rope.scaling.yarn_attn_factor", yarn_gain(rotation.factor));
  } else if (kind != "none") {
    keys.refuse("rope.scaling.type", "it has linear and yarn");
  }
  return rotation;
}

Tokens read_gguf_end_tokens(const Gguf& file) {
  Keys keys = keys_under(file, "tokenizer.ggml.");
  Tokens tokens;
  const auto add = [&](int64_t token) {
    if (std::ranges::count(tokens, token) == 0) tokens.push_back(token);
  };
  for (const char* key : {"eos_token_id", "eot_token_id", "eom_token_id"})
    std::ranges::for_each(keys.tokens(key), add);
  // Converters write one end token of a checkpoint's several, so readers know the others by their
  // text.
  const auto vocabulary = file.metadata.find("tokenizer.ggml.tokens");
  const auto* const texts = vocabulary == file.metadata.end()
                                ? nullptr
                                : std::get_if<std::vector<std::string>>(&vocabulary->second);
  for (const char* end :
       {"<|eot_id|>", "<|eom_id|>", "<|end_of_text|>", "<|im_end|>", "<|endoftext|>"}) {
    if (texts == nullptr) break;
    if (const auto found = std::ranges::find(*texts, end); found != texts->end())
      add(found - texts->begin());
  }
  return tokens;
}

}  // namespace

Source read_gguf(Gguf file) {
  Source source{.names = &gguf_names, .tensors = std::move(file.tensors)};
  DecoderInfo& info = source.info;
  Keys general = keys_under(file, "general.");
  const std::string& kind = info.architecture = general.text("architecture");
  if (kind != "llama" && kind != "qwen2" && kind != "qwen3")
    general.refuse("architecture", "its architectures are llama, qwen2 and qwen3");
  general.allow_only("type", "model");

  Keys keys = keys_under(file, kind + ".");
  info.layers = keys.size("block_count");
  info.width = keys.size("embedding_length");
  info.feed_forward_width = keys.size("feed_forward_length");
  info.heads = keys.size("attention.head_count");
  info.key_heads = keys.size("attention.head_count_kv", info.heads);
  info.head_size = keys.size("attention.key_length", info.width / info.heads);
  const auto table = source.tensors.find("token_embd.weight");
  const bool has_table = table != source.tensors.end() && !table->second.shape.empty();
  info.vocabulary = keys.size("vocab_size", has_table ? table->second.shape[0] : 1);
  info.context = keys.size("context_length");
  info.end_tokens = read_gguf_end_tokens(file);
  source.epsilon = keys.number("attention.layer_norm_rms_epsilon");
  source.rotation = read_gguf_rotation(keys, info);
  if (const auto divisors = source.tensors.extract("rope_freqs.weight")) {
    source.rotation.divisors = divisors.mapped().data;
    if (source.rotation.divisors.shape() != Shape{source.rotation.pairs} ||
        !is_floating(source.rotation.divisors.dtype())) {
      throw FileError("the tensor \"rope_freqs.weight\" does not have a float for each pair");
    }
  }
  if (keys["attention.sliding_window"] != 0)
    source.windows = {keys.size("attention.sliding_window", 0)};
  // The file does not say which of Qwen's layers it is for.
  if (kind != "llama" && source.windows[0] > 0 && source.windows[0] < info.context)
    keys.refuse("attention.sliding_window");
  source.has_head_norms = kind == "qwen3";
  source.has_attention_input_bias = kind == "qwen2";

  keys.allow_only("attention.value_length", info.head_size);
  keys.allow_only("attention.causal", true);
  keys.allow_only("expert_count", 0);
  keys.allow_only("expert_used_count", 0);
  // Old converters wrote these two, which have never had an effect.
  keys.text("tensor_data_layout", "");
  keys.flag("use_parallel_residual");
  keys.allow_no_others();
  return source;
}

}  // namespace tenon::decoder
