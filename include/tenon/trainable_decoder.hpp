#pragma once

#include "tenon/decoder.hpp"
#include "tenon/ops/loss.hpp"

// Fine-tuning a language model: its own weights stay as they are, and an adapter is trained. Link
// tenon::decoder.

namespace tenon {

namespace detail {
class TrainableDecoderState;
}  // namespace detail

struct TrainableDecoderOptions {
  DecoderWeights weights = DecoderWeights::stored;
  /// Keeps less of the forward pass for `grad`, which computes it again.
  bool recompute = false;
  uint64_t seed = 0;  ///< Of the adapter's dropout.
};

struct DecoderForwardOptions {
  bool training = false;  ///< Whether the adapter's dropout is applied.
};

struct DecoderLossOptions {
  /// `mean` divides by the number of labels that count. `none` gives [batch, length - 1].
  LossReduction reduction = LossReduction::mean;
  bool training = false;  ///< Whether the adapter's dropout is applied.
};

/// A decoder with an adapter, whose results are recorded for `grad`. Copies share it.
///
/// It multiplies in f32 whatever the format of the weights. A position sees only those before it,
/// so shorter texts of a batch are padded at the end, with any token.
class TENON_API TrainableDecoder {
 public:
  const DecoderInfo& info() const TENON_BORROWS;
  const Lora& adapter() const TENON_BORROWS;
  /// Those of the adapter.
  const NamedArrays& parameters() const TENON_BORROWS { return adapter().parameters(); }
  /// From which dropout draws, on one thread at a time. A checkpoint should hold it.
  Generator& generator() const TENON_BORROWS;

  /// The f32 logits [batch, length, vocabulary] after each of the i64 or i32 tokens [batch,
  /// length].
  NDArray logits(const NDArray& tokens, const DecoderForwardOptions& options = {}) const;

  /// The cross-entropy of each position's logits with the label of the next position.
  ///
  /// `labels` are like the tokens, which serve if they are left out. A label of -100 is ignored.
  NDArray loss(const NDArray& tokens, const NDArray& labels = {},
               const DecoderLossOptions& options = {}) const;

 private:
  friend struct detail::DecoderAccess;

  std::shared_ptr<detail::TrainableDecoderState> state_;
};

/// Loads what `load_decoder` does, to train this adapter further. It shares the adapter's arrays.
TENON_API TrainableDecoder load_trainable_decoder(const std::string& path, const Lora& adapter,
                                                  const TrainableDecoderOptions& options = {});

/// As above, with a new adapter.
TENON_API TrainableDecoder load_trainable_decoder(const std::string& path,
                                                  const LoraOptions& adapter = {},
                                                  const TrainableDecoderOptions& options = {});

struct MergeOptions {
  /// f32, bf16 or f16. If it is empty, floats keep their dtype and blocks become f32.
  std::optional<DType> dtype = {};
  /// Of each file of weights, unless one tensor is larger. So much is held in memory at a time.
  size_t shard_bytes = 2147483648;
  /// The weights that the adapter was trained on. They are rounded so before it is added.
  DecoderWeights weights = DecoderWeights::stored;
};

/// Adds the adapter to the weights of the decoder at `path`, and saves a checkpoint that
/// transformers and `load_decoder` read. The folder must be new or empty, and appears whole.
TENON_API void save_merged_decoder(const std::string& path, const Lora& adapter,
                                   const std::string& folder, const MergeOptions& options = {});

}  // namespace tenon
