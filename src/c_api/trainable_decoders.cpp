#include "c_api/arrays.hpp"
#include "c_api/lora.hpp"
#include "c_api/random.hpp"
#include "tenon/trainable_decoder.hpp"

using namespace tenon;
using namespace tenon::c_api;

struct tenon_trainable_decoder {
  TrainableDecoder value;
};

namespace {

LossReduction reduction_named(const std::string& name) {
  if (name == "mean") return LossReduction::mean;
  if (name == "sum") return LossReduction::sum;
  if (name == "none") return LossReduction::none;
  throw InvalidArgument("reduction must be mean, sum or none, but is '" + name + "'");
}

}  // namespace

tenon_status tenon_lora_create_for_decoder(const char* path, const tenon_options* options,
                                           tenon_lora** result) {
  return guard(__func__, [&] {
    not_null(result, "result");
    OptionReader reader(options);
    const LoraOptions chosen = read_lora_options(reader);
    reader.finish();
    *result = new tenon_lora{Lora(linear_layers(inspect_decoder(not_null(path, "path"))), chosen)};
  });
}

tenon_status tenon_decoder_save_merged(const char* path, const tenon_lora* lora, const char* folder,
                                       const tenon_options* options) {
  return guard(__func__, [&] {
    MergeOptions chosen;
    std::optional<std::string> dtype;
    OptionReader reader(options);
    reader.read("dtype", dtype);
    reader.read("shard_bytes", chosen.shard_bytes);
    std::string weights = "stored";
    reader.read("weights", weights);
    reader.finish();
    chosen.weights = parse_decoder_weights(weights);
    if (dtype) chosen.dtype = parse_dtype(*dtype);
    save_merged_decoder(not_null(path, "path"), not_null(lora, "lora")->value,
                        not_null(folder, "folder"), chosen);
  });
}

tenon_status tenon_trainable_decoder_load(const char* path, const tenon_lora* lora,
                                          const tenon_options* options,
                                          tenon_trainable_decoder** result) {
  return guard(__func__, [&] {
    not_null(result, "result");
    std::string weights = "stored";
    bool recompute = false;
    int64_t seed = 0;
    OptionReader reader(options);
    reader.read("weights", weights);
    reader.read("recompute", recompute);
    reader.read("seed", seed);
    reader.finish();
    *result = new tenon_trainable_decoder{load_trainable_decoder(
        not_null(path, "path"), not_null(lora, "lora")->value,
        {parse_decoder_weights(weights), recompute, static_cast<uint64_t>(seed)})};
  });
}

void tenon_trainable_decoder_free(tenon_trainable_decoder* decoder) { delete decoder; }

tenon_status tenon_trainable_decoder_logits(tenon_trainable_decoder* decoder,
                                            const tenon_array* tokens, const tenon_options* options,
                                            tenon_array** result) {
  return guard(__func__, [&] {
    not_null(result, "result");
    DecoderForwardOptions chosen;
    OptionReader reader(options);
    reader.read("training", chosen.training);
    reader.finish();
    give(not_null(decoder, "decoder")->value.logits(not_null(tokens, "tokens")->value, chosen),
         result);
  });
}

tenon_status tenon_trainable_decoder_loss(tenon_trainable_decoder* decoder,
                                          const tenon_array* tokens, const tenon_array* labels,
                                          const tenon_options* options, tenon_array** result) {
  return guard(__func__, [&] {
    not_null(result, "result");
    std::string reduction = "mean";
    bool training = false;
    OptionReader reader(options);
    reader.read("reduction", reduction);
    reader.read("training", training);
    reader.finish();
    give(not_null(decoder, "decoder")
             ->value.loss(not_null(tokens, "tokens")->value,
                          labels == nullptr ? NDArray() : labels->value,
                          {reduction_named(reduction), training}),
         result);
  });
}

tenon_status tenon_trainable_decoder_get_generator(const tenon_trainable_decoder* decoder,
                                                   tenon_generator* generator) {
  return guard(__func__, [&] {
    not_null(generator, "generator")->value = not_null(decoder, "decoder")->value.generator();
  });
}

tenon_status tenon_trainable_decoder_set_generator(tenon_trainable_decoder* decoder,
                                                   const tenon_generator* generator) {
  return guard(__func__, [&] {
    not_null(decoder, "decoder")->value.generator() = not_null(generator, "generator")->value;
  });
}
