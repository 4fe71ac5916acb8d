#include "c_api/arrays.hpp"
#include "c_api/lora.hpp"
#include "tenon/decoder.hpp"

using namespace tenon;
using namespace tenon::c_api;

struct tenon_decoder {
  Decoder value;
};

struct tenon_sequence {
  Sequence value;
};

struct tenon_generation {
  Generation value;
};

namespace {

Tokens tokens_from(const int64_t* tokens, size_t count, const char* argument) {
  const std::span<const int64_t> given = span_of(tokens, count, argument);
  return {given.begin(), given.end()};
}

FeedOptions feed_options(uint32_t flags) {
  if ((flags & ~uint32_t{TENON_ALL_LOGITS}) != 0)
    throw InvalidArgument("'flags' must be 0 or TENON_ALL_LOGITS, but is " + std::to_string(flags));
  return {.all_logits = flags != 0};
}

Decoder decoder_from(const char* path, const tenon_options* options, std::optional<Lora> adapter) {
  std::string weights = "stored";
  std::string cache = "f16";
  std::optional<int> threads;
  OptionReader reader(options);
  reader.read("weights", weights);
  reader.read("threads", threads);
  reader.read("cache", cache);
  reader.finish();
  return load_decoder(not_null(path, "path"), {parse_decoder_weights(weights), threads,
                                               parse_dtype(cache), std::move(adapter)});
}

}  // namespace

tenon_status tenon_decoder_load(const char* path, const tenon_options* options,
                                tenon_decoder** result) {
  return guard(__func__, [&] {
    not_null(result, "result");
    *result = new tenon_decoder{decoder_from(path, options, {})};
  });
}

tenon_status tenon_decoder_load_adapted(const char* path, const tenon_lora* lora,
                                        const tenon_options* options, tenon_decoder** result) {
  return guard(__func__, [&] {
    not_null(result, "result");
    *result = new tenon_decoder{decoder_from(path, options, not_null(lora, "lora")->value)};
  });
}

void tenon_decoder_free(tenon_decoder* decoder) { delete decoder; }

tenon_status tenon_decoder_describe(const tenon_decoder* decoder, tenon_decoder_info* info) {
  return guard(__func__, [&] {
    const DecoderInfo& known = not_null(decoder, "decoder")->value.info();
    uint64_t weight_bytes = 0;
    for (const auto& [format, bytes] : known.weight_bytes) weight_bytes += bytes;
    fill_struct(info,
                {.architecture = known.architecture.c_str(),
                 .layers = known.layers,
                 .width = known.width,
                 .feed_forward_width = known.feed_forward_width,
                 .heads = known.heads,
                 .key_heads = known.key_heads,
                 .head_size = known.head_size,
                 .vocabulary = known.vocabulary,
                 .context = known.context,
                 .end_tokens = known.end_tokens.data(),
                 .end_token_count = known.end_tokens.size(),
                 .parameters = known.parameters,
                 .weight_bytes = weight_bytes,
                 .cache_bytes_per_token = known.cache_bytes_per_token},
                "info");
  });
}

tenon_status tenon_decoder_start(const tenon_decoder* decoder, tenon_sequence** result) {
  return guard(__func__, [&] {
    not_null(result, "result");
    *result = new tenon_sequence{not_null(decoder, "decoder")->value.start()};
  });
}

tenon_status tenon_decoder_feed(const tenon_decoder* decoder, tenon_sequence* const* sequences,
                                const int64_t* const* tokens, const size_t* token_counts,
                                size_t sequence_count, uint32_t flags, tenon_array** logits) {
  return guard(__func__, [&] {
    const std::span<tenon_array*> results = span_of(logits, sequence_count, "logits");
    std::vector<Sequence> batch;
    std::vector<Tokens> fed;
    std::vector<std::unique_ptr<tenon_array>> handles;
    for (size_t i = 0; i < sequence_count; ++i) {
      batch.push_back(not_null(not_null(sequences, "sequences")[i], "sequences[i]")->value);
      fed.push_back(tokens_from(not_null(tokens, "tokens")[i],
                                not_null(token_counts, "token_counts")[i], "tokens[i]"));
      handles.push_back(std::make_unique<tenon_array>());
    }
    const Arrays arrays = not_null(decoder, "decoder")->value.feed(batch, fed, feed_options(flags));
    for (size_t i = 0; i < sequence_count; ++i) {
      handles[i]->value = arrays[i];
      results[i] = handles[i].release();
    }
  });
}

void tenon_sequence_free(tenon_sequence* sequence) { delete sequence; }

tenon_status tenon_sequence_feed(tenon_sequence* sequence, const int64_t* tokens, size_t count,
                                 uint32_t flags, tenon_array** logits) {
  return guard(__func__, [&] {
    not_null(logits, "logits");
    auto handle = std::make_unique<tenon_array>();
    handle->value = not_null(sequence, "sequence")
                        ->value.feed(tokens_from(tokens, count, "tokens"), feed_options(flags));
    *logits = handle.release();
  });
}

tenon_status tenon_sequence_truncate(tenon_sequence* sequence, int64_t length) {
  return guard(__func__, [&] { not_null(sequence, "sequence")->value.truncate(length); });
}

tenon_status tenon_sequence_fork(const tenon_sequence* sequence, tenon_sequence** result) {
  return guard(__func__, [&] {
    not_null(result, "result");
    *result = new tenon_sequence{not_null(sequence, "sequence")->value.fork()};
  });
}

tenon_status tenon_sequence_length(const tenon_sequence* sequence, int64_t* length) {
  return guard(__func__, [&] {
    *not_null(length, "length") = not_null(sequence, "sequence")->value.length();
  });
}

tenon_status tenon_sequence_tokens(const tenon_sequence* sequence, tenon_array** result) {
  return guard(__func__, [&] {
    not_null(result, "result");
    *result = new tenon_array{from_vector(not_null(sequence, "sequence")->value.tokens())};
  });
}

tenon_status tenon_sequence_generate(tenon_sequence* sequence, const int64_t* prompt, size_t count,
                                     const tenon_options* options, tenon_generation** result) {
  return guard(__func__, [&] {
    not_null(result, "result");
    GenerateOptions chosen;
    std::optional<int64_t> seed;
    OptionReader reader(options);
    reader.read("max_tokens", chosen.max_tokens);
    reader.read("temperature", chosen.temperature);
    reader.read("top_k", chosen.top_k);
    reader.read("top_p", chosen.top_p);
    reader.read("seed", seed);
    reader.read("end_tokens", chosen.end_tokens);
    reader.read("prompt_lookup", chosen.prompt_lookup);
    reader.finish();
    chosen.seed = seed;
    *result =
        new tenon_generation{not_null(sequence, "sequence")
                                 ->value.generate(tokens_from(prompt, count, "prompt"), chosen)};
  });
}

void tenon_generation_free(tenon_generation* generation) { delete generation; }

tenon_status tenon_generation_next(tenon_generation* generation, int64_t* token,
                                   tenon_stop_reason* reason) {
  return guard(__func__, [&] {
    not_null(token, "token");
    not_null(reason, "reason");
    Generation& stream = not_null(generation, "generation")->value;
    const std::optional<int64_t> next = stream.next();
    *token = next ? *next : stream.end_token().value_or(-1);
    *reason = static_cast<tenon_stop_reason>(stream.stop_reason());
  });
}
