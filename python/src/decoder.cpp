#include "tenon/decoder.hpp"

#include "src/bindings.hpp"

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

template <class Function>
auto with_decoder_files(Arguments& in, const Function& function) {
  const auto path = in.next<std::string>("path");
  DecoderOptions options{static_cast<DecoderWeights>(in.choice("weights", {"stored", "q8", "q4"}))};
  in.read("threads", options.threads);
  in.read("cache", options.cache);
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

}  // namespace

void bind_decoders(nb::module_& module) {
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
