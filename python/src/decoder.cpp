#include "src/lora.hpp"
#include "tenon/trainable_decoder.hpp"

namespace tenon::python {
namespace {

nb::object list_of_tokens(const Tokens& tokens) {
  return list_of(tokens, [](int64_t token) { return nb::int_(token); });
}

nb::object token_or_none(std::optional<int64_t> token) {
  return token ? nb::object(nb::int_(*token)) : nb::none();
}

nb::object describe_decoder(const DecoderInfo& info) {
  nb::dict bytes;
  for (const auto& [format, count] : info.weight_bytes) bytes[to_python(format)] = count;
  return nb::make_tuple(to_python(info.architecture), info.layers, info.width,
                        info.feed_forward_width, info.heads, info.key_heads, info.head_size,
                        info.vocabulary, info.context, list_of_tokens(info.end_tokens),
                        info.parameters, bytes, info.cache_bytes_per_token);
}

DecoderWeights next_weights(Arguments& in) {
  return static_cast<DecoderWeights>(in.choice("weights", {"stored", "q8", "q4"}));
}

template <class Function>
auto with_decoder_files(Arguments& in, const Function& function) {
  const auto path = in.next<std::string>("path");
  DecoderOptions options{next_weights(in)};
  in.read("threads", options.threads);
  in.read("cache", options.cache);
  options.adapter = next_adapter(in);
  return unlocked([&] { return function(path, options); });
}

nb::object feed_sequences(Arguments& in) {
  const auto& decoder = in.object<Decoder>("decoder");
  std::vector<Sequence> sequences;
  for (const nb::handle sequence : in.take("sequences"))
    sequences.push_back(in.object<Sequence>(sequence));
  const auto tokens = in.next<std::vector<Tokens>>("tokens");
  const FeedOptions options{in.next<bool>("all_logits")};
  return compute([&] { return decoder.feed(sequences, tokens, options); });
}

nb::object start_generation(Arguments& in) {
  auto& sequence = in.object<Sequence>("sequence");
  const auto prompt = in.next<Tokens>("prompt");
  GenerateOptions options;
  in.read("max_tokens", options.max_tokens);
  in.read("temperature", options.temperature);
  in.read("top_k", options.top_k);
  in.read("top_p", options.top_p);
  in.read("seed", options.seed);
  in.read("end_tokens", options.end_tokens);
  in.read("prompt_lookup", options.prompt_lookup);
  return nb::cast(unlocked([&] { return sequence.generate(prompt, options); }));
}

nb::object decoder_layers(Arguments& in) {
  DecoderInfo info;
  for (int64_t* size : {&info.layers, &info.width, &info.feed_forward_width, &info.heads,
                        &info.key_heads, &info.head_size, &info.vocabulary}) {
    in.read("info", *size);
  }
  return describe_linear_layers(linear_layers(info));
}

void bind_trainable_decoders(nb::module_& module) {
  nb::class_<TrainableDecoder>(module, "TrainableDecoder")
      .def("info", [](const TrainableDecoder& decoder) { return describe_decoder(decoder.info()); })
      .def("generator", [](nb::handle self, nb::handle type) {
        return nb::inst_reference(type, &nb::cast<TrainableDecoder&>(self).generator(), self);
      });
  define(module, "decoder_layers", decoder_layers);
  define(module, "load_trainable_decoder", [](Arguments& in) {
    const auto path = in.next<std::string>("path");
    const auto& adapter = in.object<Lora>("adapter");
    TrainableDecoderOptions options{next_weights(in)};
    in.read("recompute", options.recompute);
    in.read("seed", options.seed);
    return nb::cast(unlocked([&] { return load_trainable_decoder(path, adapter, options); }));
  });
  define(module, "decoder_logits", [](Arguments& in) {
    const auto& decoder = in.object<TrainableDecoder>("decoder");
    const auto tokens = in.next<NDArray>("tokens");
    const DecoderForwardOptions options{in.next<bool>("training")};
    return compute([&] { return decoder.logits(tokens, options); });
  });
  define(module, "decoder_loss", [](Arguments& in) {
    const auto& decoder = in.object<TrainableDecoder>("decoder");
    const auto tokens = in.next<NDArray>("tokens");
    const auto labels = in.next<NDArray>("labels");
    const DecoderLossOptions options{
        static_cast<LossReduction>(in.choice("reduction", {"mean", "sum", "none"})),
        in.next<bool>("training")};
    return compute([&] { return decoder.loss(tokens, labels, options); });
  });
  define(module, "save_merged_decoder", [](Arguments& in) {
    const auto path = in.next<std::string>("path");
    const auto& adapter = in.object<Lora>("adapter");
    const auto folder = in.next<std::string>("folder");
    MergeOptions options;
    in.read("dtype", options.dtype);
    in.read("shard_bytes", options.shard_bytes);
    options.weights = next_weights(in);
    return compute([&] { save_merged_decoder(path, adapter, folder, options); });
  });
}

}  // namespace

void bind_decoders(nb::module_& module) {
  bind_trainable_decoders(module);
  nb::class_<Decoder>(module, "Decoder")
      .def("info", [](const Decoder& decoder) { return describe_decoder(decoder.info()); })
      .def("start", &Decoder::start);
  nb::class_<Sequence>(module, "Sequence")
      .def("length", &Sequence::length)
      .def("cache_bytes", &Sequence::cache_bytes)
      .def("tokens", [](const Sequence& sequence) { return list_of_tokens(sequence.tokens()); })
      .def("fork",
           [](const Sequence& sequence) { return unlocked([&] { return sequence.fork(); }); });
  nb::class_<Generation>(module, "Generation")
      .def("stop_reason",
           [](const Generation& stream) { return static_cast<int>(stream.stop_reason()); })
      .def("end_token", [](const Generation& stream) { return token_or_none(stream.end_token()); })
      .def("next", [](Generation& stream) {
        return token_or_none(unlocked([&] { return stream.next(); }));
      });
  define(module, "load_decoder",
         [](Arguments& in) { return nb::cast(with_decoder_files(in, load_decoder)); });
  define(module, "inspect_decoder",
         [](Arguments& in) { return describe_decoder(with_decoder_files(in, inspect_decoder)); });
  define(module, "feed", feed_sequences);
  define(module, "generate", start_generation);
  define(module, "truncate", [](Arguments& in) {
    auto& sequence = in.object<Sequence>("sequence");
    const auto length = in.next<int64_t>("length");
    return compute([&] { sequence.truncate(length); });
  });
}

}  // namespace tenon::python
