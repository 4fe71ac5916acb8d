// The transformer as training runs it: on whole texts, with nothing rounded but the weights.

#include <numeric>

#include "decoder/state.hpp"
#include "decoder/transformer.hpp"
#include "tenon/compile.hpp"
#include "tenon/creation.hpp"
#include "tenon/ops/attention.hpp"
#include "tenon/ops/binary.hpp"
#include "tenon/ops/concat.hpp"
#include "tenon/ops/views.hpp"
#include "tenon/trainable_decoder.hpp"

namespace tenon::decoder {
namespace {

constexpr int64_t ignored_label = CrossEntropyOptions{}.ignore_index;

NDArray angles_up_to(int64_t length, const Rotation& rotation) {
  std::vector<int64_t> positions(length);
  std::iota(positions.begin(), positions.end(), 0);
  return angles_at(positions, rotation.frequencies(), rotation.gain);
}

class TrainingPass final : public Transformer {
 public:
  TrainingPass(const Weights& model, const Lora& adapter, int64_t length, Generator* generator)
      : Transformer(model, angles_up_to(length, model.rotation)),
        adapter_(adapter),
        length_(length),
        generator_(generator) {}

 private:
  Arrays project(const NDArray& x, std::span<const Projection> projections) override {
    Arrays results;
    for (const Projection& projection : projections) {
      const NDArray y = block_linear(x, projection.held(), projection.bias, {.round_x = false});
      results.push_back(adapter_.apply(projection.name, x, y, generator_));
    }
    return results;
  }

  NDArray attend(const NDArray& query, const NDArray& key, const NDArray& value,
                 size_t layer) override {
    const auto swapped = [](const NDArray& x) { return swap_axes(x, 1, 2); };
    return swapped(attention(swapped(query), swapped(key), swapped(value),
                             mask_for(weights().layers[layer].window), {.causal = true}));
  }

  NDArray mask_for(int64_t window) {
    if (window == 0 || window >= length_) return {};
    NDArray& mask = masks_[window];
    if (!mask.defined()) {
      const NDArray positions = arange(0, length_, 1, DType::i64);
      mask = greater(positions + window, unsqueeze(positions, {1}));
    }
    return mask;
  }

  const Lora& adapter_;
  int64_t length_;
  Generator* generator_;
  std::map<int64_t, NDArray> masks_;
};

std::string described(const NDArray& array) {
  return array.defined() ? std::string(to_string(array.dtype())) + to_string(array.shape())
                         : "undefined";
}

/// Elements that are traced cannot be read, and are left to the operators.
void require_token_ids(const NDArray& ids, const std::string& role, const DecoderInfo& info,
                       bool may_be_ignored) {
  if (!ids.defined() || ids.rank() != 2 || ids.size() == 0 ||
      (ids.dtype() != DType::i64 && ids.dtype() != DType::i32)) {
    throw InvalidArgument(role + "s must be i64 or i32 [batch, length], and not empty, but are " +
                          described(ids));
  }
  if (ids.size(1) > info.context) {
    throw InvalidArgument("a text of " + std::to_string(ids.size(1)) +
                          " tokens exceeds the model's context of " + std::to_string(info.context));
  }
  if (is_traced(ids)) return;
  for (int64_t at = 0; const int64_t id : ids.astype(DType::i64).to_vector<int64_t>()) {
    if ((id < 0 || id >= info.vocabulary) && (!may_be_ignored || id != ignored_label)) {
      throw InvalidArgument("the " + role + " " + std::to_string(id) + " at " +
                            to_string(Dims{at / ids.size(1), at % ids.size(1)}) +
                            " is outside the vocabulary of " + std::to_string(info.vocabulary));
    }
    ++at;
  }
}

}  // namespace
}  // namespace tenon::decoder

namespace tenon {

/// Its compiled functions point at it, so it never moves.
class detail::TrainableDecoderState {
 public:
  TrainableDecoderState(decoder::Weights weights, const Lora& adapter,
                        const TrainableDecoderOptions& options)
      : weights_(std::move(weights)),
        adapter_(adapter),
        generator_(options.seed),
        keeper_(compile([this](const Arrays& inputs) { return read_every_matrix(inputs[0]); })),
        plain_(compile_pass(nullptr, options.recompute)),
        dropping_(adapter.dropout() > 0 ? compile_pass(&generator_, options.recompute) : plain_) {
    weights_.read_vectors();
    keeper_.prepare({zeros({1}, DType::i64)});
  }
  TrainableDecoderState(const TrainableDecoderState&) = delete;
  TrainableDecoderState& operator=(const TrainableDecoderState&) = delete;
  ~TrainableDecoderState() = default;

  const DecoderInfo& info() const { return weights_.info; }
  const Lora& adapter() const { return adapter_; }
  Generator& generator() { return generator_; }

  NDArray logits(const NDArray& tokens, bool training) const {
    return (training ? dropping_ : plain_)({tokens.astype(DType::i64)})[0];
  }

 private:
  Compiled compile_pass(Generator* generator, bool recompute) {
    const auto pass = [this, generator](const Arrays& inputs) {
      // A gather would count a negative token from the end, and must refuse it.
      const NDArray tokens = where(less(inputs[0], 0), info().vocabulary, inputs[0]);
      return decoder::TrainingPass(weights_, adapter_, tokens.size(1), generator).logits(tokens);
    };
    return compile(pass, {.recompute = recompute});
  }

  Arrays read_every_matrix(const NDArray& token) {
    Arrays results{block_gather(token, weights_.embedding.held())};
    for (const decoder::Projection* projection : weights_.projections())
      results.push_back(block_gather(token, projection->held()));
    return results;
  }

  decoder::Weights weights_;
  Lora adapter_;
  Generator generator_;
  /// Never runs. Its program packs the weights at loading, and holds them while others come and go.
  Compiled keeper_;
  Compiled plain_;
  Compiled dropping_;
};

const DecoderInfo& TrainableDecoder::info() const {
  return detail::DecoderAccess::state(*this)->info();
}

const Lora& TrainableDecoder::adapter() const {
  return detail::DecoderAccess::state(*this)->adapter();
}

Generator& TrainableDecoder::generator() const {
  return detail::DecoderAccess::state(*this)->generator();
}

NDArray TrainableDecoder::logits(const NDArray& tokens,
                                 const DecoderForwardOptions& options) const {
  decoder::require_token_ids(tokens, "token", info(), false);
  return state_->logits(tokens, options.training);
}

NDArray TrainableDecoder::loss(const NDArray& tokens, const NDArray& labels,
                               const DecoderLossOptions& options) const {
  decoder::require_token_ids(tokens, "token", info(), false);
  const NDArray& given = labels.defined() ? labels : tokens;
  decoder::require_token_ids(given, "label", info(), true);
  const int64_t batch = tokens.size(0);
  const int64_t length = tokens.size(1);
  if (given.shape() != tokens.shape() || length < 2) {
    throw InvalidArgument(
        "a loss needs texts of two tokens or more, and a label for each token, but the tokens "
        "are " +
        to_string(tokens.shape()) + " and the labels " + to_string(given.shape()));
  }
  // The labels are moved, since a slice of the logits would be copied, and its gradient too.
  const NDArray next = concat(
      {slice(given, 1, 1, length), full({batch, 1}, decoder::ignored_label, given.dtype())}, 1);
  NDArray losses = cross_entropy(flatten(state_->logits(tokens, options.training), 0, 1),
                                 reshape(next, {-1}), {.reduction = options.reduction});
  if (options.reduction != LossReduction::none) return losses;
  return slice(reshape(losses, {batch, length}), 1, 0, length - 1);
}

TrainableDecoder load_trainable_decoder(const std::string& path, const Lora& adapter,
                                        const TrainableDecoderOptions& options) {
  return detail::DecoderAccess::handle<TrainableDecoder>(
      std::make_shared<detail::TrainableDecoderState>(
          decoder::find_weights(path, {.weights = options.weights, .adapter = adapter}), adapter,
          options));
}

TrainableDecoder load_trainable_decoder(const std::string& path, const LoraOptions& adapter,
                                        const TrainableDecoderOptions& options) {
  return load_trainable_decoder(path, Lora(linear_layers(inspect_decoder(path)), adapter), options);
}

}  // namespace tenon
