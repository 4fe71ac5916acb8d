#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tenon/lora.hpp"
#include "tenon/ndarray.hpp"

// Language models that take and give token ids: Llama, Mistral, Qwen2 and Qwen3. Link
// tenon::decoder.
//
// A position's logits have the same bits whether it came in a prompt, alone or in a batch.

namespace tenon {

namespace detail {
struct DecoderState;
struct SequenceState;
struct GenerationState;
struct DecoderAccess;
}  // namespace detail

using Tokens = std::vector<int64_t>;

/// What becomes of weights that are stored as floats. Those that are stored in blocks stay so.
enum class DecoderWeights : uint8_t { stored, q8, q4 };

/// The choice with this name: "stored", "q8" or "q4".
TENON_API DecoderWeights parse_decoder_weights(std::string_view name);

struct DecoderOptions {
  DecoderWeights weights = DecoderWeights::stored;
  /// 0 means the cores that the caller may use. If empty, the calling thread's setting holds.
  std::optional<int> threads = {};
  DType cache = DType::f16;  ///< Or f32.
  /// Applied beside the weights, in f32, with the values that it has when the decoder is loaded.
  std::optional<Lora> adapter = {};
};

struct DecoderInfo {
  std::string architecture;  ///< As the file calls it.
  int64_t layers = 0;
  int64_t width = 0;
  int64_t feed_forward_width = 0;
  int64_t heads = 0;
  int64_t key_heads = 0;
  int64_t head_size = 0;
  int64_t vocabulary = 0;
  int64_t context = 0;  ///< The most tokens that a sequence may hold.
  Tokens end_tokens;
  int64_t parameters = 0;
  /// As they are held, by format or dtype, such as "q4_k" or "bf16".
  std::map<std::string, size_t> weight_bytes;
  size_t cache_bytes_per_token = 0;
};

struct FeedOptions {
  /// Gives the logits after each token, as [tokens, vocabulary], and not only after the last.
  bool all_logits = false;
};

struct GenerateOptions {
  std::optional<int64_t> max_tokens = {};
  /// These three are those of `sample`. With a temperature of 0 the likeliest token is taken,
  /// whatever the other two are.
  double temperature = 0;
  int64_t top_k = 0;
  double top_p = 1;
  std::optional<uint64_t> seed = {};      ///< If empty, each generation has another.
  std::optional<Tokens> end_tokens = {};  ///< In place of the model's.
  /// Guesses that the text goes on as it did where its last tokens came before, and checks several
  /// guesses in one step. The tokens are the same with it and without.
  bool prompt_lookup = false;
};

enum class StopReason : uint8_t { none, end_token, max_tokens, context_full };

/// A stream of new tokens. Copies share it.
///
/// Between calls its sequence holds the prompt and all tokens so far but the latest, which is fed
/// when the next is asked for. Once it has stopped the sequence holds them all, if they fit.
class TENON_API Generation {
 public:
  /// The next token, or none once it has stopped. An end token is not given. If a CancelScope stops
  /// the call, a later one goes on from the same place. It throws if the sequence has been changed.
  std::optional<int64_t> next();
  StopReason stop_reason() const;
  /// The one at which it stopped, if it did so at one.
  std::optional<int64_t> end_token() const;

 private:
  friend struct detail::DecoderAccess;

  std::shared_ptr<detail::GenerationState> state_;
};

/// The tokens that a decoder has been fed, and their cache, which grows as needed.
///
/// Copies share it. A call that throws leaves it as it was. So does one that finds it in use by
/// another thread, which throws too.
class TENON_API Sequence {
 public:
  /// Appends one token or more, and gives the f32 logits [vocabulary] for the next.
  NDArray feed(const Tokens& tokens, const FeedOptions& options = {});
  /// Generates what follows once the prompt, of one token or more, has been appended.
  Generation generate(const Tokens& prompt, const GenerateOptions& options = {});

  /// Keeps the first `length` tokens.
  void truncate(int64_t length);
  /// A sequence with a copy of the tokens and of the cache.
  Sequence fork() const;

  int64_t length() const;
  Tokens tokens() const;
  size_t cache_bytes() const;

 private:
  friend struct detail::DecoderAccess;

  std::shared_ptr<detail::SequenceState> state_;
};

/// A loaded model. Copies share it, and every member is safe from many threads at once.
class TENON_API Decoder {
 public:
  const DecoderInfo& info() const TENON_BORROWS;

  /// An empty sequence. It keeps the decoder alive.
  Sequence start() const;
  /// As `Sequence::feed` on each sequence with its own tokens, but the weights are read once for
  /// all.
  Arrays feed(const std::vector<Sequence>& sequences, const std::vector<Tokens>& tokens,
              const FeedOptions& options = {}) const;
  /// As `start().generate(prompt, options)`.
  Generation generate(const Tokens& prompt, const GenerateOptions& options = {}) const;

 private:
  friend struct detail::DecoderAccess;

  std::shared_ptr<const detail::DecoderState> state_;
};

/// Loads a GGUF file, or a checkpoint's folder with config.json and safetensors files.
///
/// Throws FileError if something is missing or damaged, and Unsupported for what Tenon lacks.
TENON_API Decoder load_decoder(const std::string& path, const DecoderOptions& options = {});

/// Makes the same checks and describes the decoder, but reads no weights.
TENON_API DecoderInfo inspect_decoder(const std::string& path, const DecoderOptions& options = {});

/// The layers that an adapter can be put on, as transformers names them, also for a GGUF file.
TENON_API std::vector<LinearLayer> linear_layers(const DecoderInfo& info);

}  // namespace tenon
