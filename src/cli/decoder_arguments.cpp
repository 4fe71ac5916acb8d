#include "cli/decoder_arguments.hpp"

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "cli/progress.hpp"
#include "cli/text.hpp"
#include "cli/timing.hpp"
#include "tenon/random.hpp"

namespace tenon::cli {

bool names_decoder(const std::string& path) {
  const std::filesystem::path file = path;
  std::error_code ignored;
  if (has_extension(path, ".gguf")) return true;
  if (!std::filesystem::is_regular_file(file, ignored))
    return std::filesystem::exists(file / "config.json", ignored);
  if (has_extension(path, ".json") || has_extension(path, ".safetensors"))
    return std::filesystem::exists(file.parent_path() / "config.json", ignored);
  std::string start(4, '\0');
  std::ifstream(file, std::ios::binary).read(start.data(), std::ssize(start));
  return start == "GGUF";
}

void DecoderArguments::declare_storage(const Arguments& arguments) {
  const Arguments own = arguments.under("DECODERS");
  own.add(weights_, {.names = "--weights",
                     .help = "What becomes of weights that are stored as floats",
                     .choices = {"stored", "q8", "q4"}});
  own.add(cache_, {.names = "--cache",
                   .help = "The dtype of the cache; f16 by default",
                   .choices = {"f16", "f32"}});
  own.add(adapter_, {.names = "--adapter",
                     .value = "FOLDER",
                     .help = "A LoRA adapter in PEFT's layout, to apply beside the weights"});
}

void DecoderArguments::declare(const Arguments& arguments) {
  declare_storage(arguments);
  arguments.under("DECODERS")
      .add(prompt_, {.names = "--prompt",
                     .value = "N",
                     .help = "The tokens of the prompt; 256 by default",
                     .least = 1});
}

DecoderOptions DecoderArguments::options() const {
  return {.weights = parse_decoder_weights(weights_.empty() ? "stored" : weights_),
          .cache = parse_dtype(cache_.empty() ? "f16" : cache_),
          .adapter = adapter_.empty() ? std::nullopt : std::optional(load_lora(adapter_))};
}

void DecoderArguments::require_unused() const {
  if (!adapter_.empty()) throw UsageError("--adapter is for a GGUF file or a checkpoint's folder");
  if (!weights_.empty() || !cache_.empty() || prompt_)
    throw UsageError(
        "--weights, --cache and --prompt are for a GGUF file or a checkpoint's folder");
}

DecoderTrial DecoderArguments::load(const ModelArguments& model, const InputArguments& inputs,
                                    int64_t room) const {
  if (model.has_onnx_settings() || inputs.is_given())
    throw UsageError("a decoder takes no inputs, and of the settings only --threads");
  DecoderOptions chosen = options();
  chosen.threads = model.options().threads;
  const Progress progress("loading");
  const Stopwatch loading;
  const Decoder decoder = load_decoder(model.path(), chosen);
  const double seconds = loading.seconds();

  const DecoderInfo& info = decoder.info();
  const int64_t length = prompt_ ? *prompt_ : std::clamp<int64_t>(info.context - room, 1, 256);
  const Scope scope({.threads = chosen.threads});
  const std::string weights = weights_.empty() ? "stored" : weights_;
  const std::string cache(to_string(chosen.cache));
  Table table("ll");
  table.add({"model", model.path()});
  table.add({"settings", "threads " + std::to_string(num_threads()) + ", weights " + weights +
                             ", cache " + cache});
  table.add({"prompt", std::to_string(length) + " tokens"});
  if (chosen.adapter) table.add({"adapter", adapter_});
  Json settings =
      Json::object({{"threads", num_threads()}, {"weights", weights}, {"cache", cache}});
  if (chosen.adapter) settings.add("adapter", adapter_);
  return {
      decoder,
      seconds,
      randint({length}, 0, info.vocabulary, 0).to_vector<int64_t>(),
      {table.text() + "\n",
       Json::object({{"model", model.path()}, {"settings", settings}, {"prompt_tokens", length}})}};
}

}  // namespace tenon::cli
