#include <filesystem>

#include "decoder/state.hpp"

namespace tenon {

decoder::Weights decoder::find_weights(const std::string& path, const DecoderOptions& options) {
  if (options.cache != DType::f16 && options.cache != DType::f32)
    throw InvalidArgument("a decoder's cache must be f16 or f32, but is " +
                          std::string(to_string(options.cache)));
  if (options.weights > DecoderWeights::q4)
    throw InvalidArgument("weights must be stored, q8 or q4");

  // A checkpoint may be named by one of its files. Another beside them would load the wrong model.
  const std::string context = "cannot load the decoder '" + path + "': ";
  std::filesystem::path folder = path;
  std::error_code ignored;
  const bool is_member = folder.extension() == ".json" || folder.extension() == ".safetensors";
  if (is_member) {
    const std::string name = folder.filename();
    if (name != "config.json" && name != "model.safetensors" &&
        name != "model.safetensors.index.json")
      throw FileError(
          context +
          "give a checkpoint's folder, whose weights are model.safetensors or its shards");
    folder = folder.has_parent_path() ? folder.parent_path() : ".";
  }
  std::optional<Gguf> file;
  if (!is_member && !std::filesystem::is_directory(folder, ignored)) file = load_gguf(path);
  try {
    Weights weights(file ? read_gguf(std::move(*file)) : read_checkpoint(folder), options);
    if (options.adapter) weights.prepare_for(*options.adapter);
    return weights;
  } catch (const FileError& error) {
    throw FileError(context + error.what());
  } catch (const Unsupported& error) {
    throw Unsupported(context + error.what());
  }
}

DecoderWeights parse_decoder_weights(std::string_view name) {
  if (name == "stored") return DecoderWeights::stored;
  if (name == "q8") return DecoderWeights::q8;
  if (name == "q4") return DecoderWeights::q4;
  throw InvalidArgument("weights must be stored, q8 or q4, but is '" + std::string(name) + "'");
}

Decoder load_decoder(const std::string& path, const DecoderOptions& options) {
  decoder::Weights weights = decoder::find_weights(path, options);
  if (options.adapter) weights.copy_factors(*options.adapter);
  return detail::DecoderAccess::handle<Decoder>(std::make_shared<const detail::DecoderState>(
      detail::DecoderState{{std::move(weights), options}}));
}

DecoderInfo inspect_decoder(const std::string& path, const DecoderOptions& options) {
  return decoder::find_weights(path, options).info;
}

const DecoderInfo& Decoder::info() const {
  return detail::DecoderAccess::state(*this)->network.info();
}

}  // namespace tenon
