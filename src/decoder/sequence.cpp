#include <algorithm>
#include <list>

#include "decoder/state.hpp"
#include "tenon/creation.hpp"
#include "tenon/ops/views.hpp"

namespace tenon {
namespace {

using Access = detail::DecoderAccess;

/// The rows of one step. More would read the weights less often, but leave the second-level cache.
constexpr int64_t most_rows = 256;

/// Takes tokens through the network a step at a time.
class Feeder {
 public:
  explicit Feeder(const std::vector<decoder::Feeding>& feedings)
      : feedings_(feedings), logits_(feedings.size()) {}

  Arrays run() {
    for (size_t index = 0; index < feedings_.size(); ++index) {
      const auto& [sequence, tokens, wanted] = feedings_[index];
      const int64_t unwanted = std::ssize(*tokens) - wanted;
      for (int64_t done = 0; done < std::ssize(*tokens);) {
        const int64_t count = std::min(std::ssize(*tokens) - done, most_rows - rows_);
        strides_.push_back({&sequence->caches, sequence->length + done,
                            std::span(*tokens).subspan(done, count),
                            std::clamp<int64_t>(done + count - unwanted, 0, count)});
        places_.push_back({index, std::max<int64_t>(done - unwanted, 0)});
        done += count;
        rows_ += count;
        if (rows_ == most_rows || strides_.size() == decoder::Network::most_strides) step();
      }
    }
    if (rows_ > 0) step();
    return logits_;
  }

 private:
  /// Where a stride's logits go.
  struct Place {
    size_t feeding;
    int64_t row;
  };

  void step() {
    const NDArray all = feedings_[0].sequence->decoder->network.step(strides_);
    for (int64_t i = 0, row = 0; i < std::ssize(strides_); row += strides_[i++].wanted) {
      const int64_t count = strides_[i].wanted;
      const int64_t total = feedings_[places_[i].feeding].wanted;
      NDArray& logits = logits_[places_[i].feeding];
      if (count == total) {
        logits = slice(all, 0, row, row + count);
      } else if (count > 0) {
        if (!logits.defined()) logits = empty({total, all.size(1)});
        slice(logits, 0, places_[i].row, places_[i].row + count)
            .copy_from(slice(all, 0, row, row + count));
      }
    }
    strides_.clear();
    places_.clear();
    rows_ = 0;
  }

  const std::vector<decoder::Feeding>& feedings_;
  Arrays logits_;
  std::vector<decoder::Stride> strides_;
  std::vector<Place> places_;
  int64_t rows_ = 0;
};

}  // namespace

void detail::SequenceState::require_fit(const Tokens& more) const {
  if (more.empty()) throw InvalidArgument("a sequence must be fed at least one token");
  for (const int64_t token : more) {
    if (token >= 0 && token < info().vocabulary) continue;
    throw InvalidArgument("token " + std::to_string(token) +
                          " is out of range: the vocabulary has " +
                          std::to_string(info().vocabulary));
  }
  if (length + std::ssize(more) <= info().context) return;
  throw InvalidArgument("the sequence holds " + std::to_string(length) + " tokens, and " +
                        std::to_string(more.size()) +
                        " more would pass the model's context limit of " +
                        std::to_string(info().context));
}

void detail::SequenceState::append(std::span<const int64_t> more) {
  tokens.insert(tokens.end(), more.begin(), more.end());
  length = std::ssize(tokens);
  ++changes;
}

void detail::SequenceState::cut(int64_t kept) {
  changes += kept < length ? 1 : 0;
  tokens.resize(kept);
  length = kept;
}

Arrays decoder::feed_all(const std::vector<Feeding>& feedings) {
  for (const auto& [sequence, tokens, wanted] : feedings) {
    sequence->require_fit(*tokens);
    if (const size_t size = sequence->tokens.size() + tokens->size();
        size > sequence->tokens.capacity())
      sequence->tokens.reserve(2 * size);
  }
  // Rows past a sequence's length may be overwritten, whether or not this call ends well.
  for (const Feeding& feeding : feedings) ++feeding.sequence->writes;
  Arrays logits = Feeder(feedings).run();
  for (const Feeding& feeding : feedings) feeding.sequence->append(*feeding.tokens);
  return logits;
}

Arrays Decoder::feed(const std::vector<Sequence>& sequences, const std::vector<Tokens>& tokens,
                     const FeedOptions& options) const {
  if (sequences.size() != tokens.size()) {
    throw InvalidArgument("there are " + std::to_string(sequences.size()) +
                          " sequences, but tokens for " + std::to_string(tokens.size()));
  }
  std::list<decoder::Claim> claims;
  std::vector<decoder::Feeding> feedings;
  for (size_t i = 0; i < sequences.size(); ++i) {
    detail::SequenceState& sequence = *Access::state(sequences[i]);
    if (sequence.decoder != Access::state(*this))
      throw InvalidArgument("sequence " + std::to_string(i) + " belongs to another decoder");
    claims.emplace_back(sequence);
    feedings.push_back({&sequence, &tokens[i], options.all_logits ? std::ssize(tokens[i]) : 1});
  }
  Arrays logits = decoder::feed_all(feedings);
  for (NDArray& each : logits) each = options.all_logits ? each : select(each, 0, 0);
  return logits;
}

Sequence Decoder::start() const {
  return Access::handle<Sequence>(std::make_shared<detail::SequenceState>(Access::state(*this)));
}

NDArray Sequence::feed(const Tokens& tokens, const FeedOptions& options) {
  return Access::handle<Decoder>(Access::state(*this)->decoder).feed({*this}, {tokens}, options)[0];
}

void Sequence::truncate(int64_t length) {
  const decoder::Claim claim(*Access::state(*this));
  if (length < 0 || length > state_->length) {
    throw InvalidArgument("a sequence of " + std::to_string(state_->length) +
                          " tokens cannot be cut to " + std::to_string(length));
  }
  state_->cut(length);
}

Sequence Sequence::fork() const {
  const decoder::Claim claim(*Access::state(*this));
  const auto copy = std::make_shared<detail::SequenceState>(state_->decoder);
  copy->caches = state_->decoder->network.copy_caches(state_->caches, state_->length);
  copy->append(state_->tokens);
  return Access::handle<Sequence>(copy);
}

int64_t Sequence::length() const { return Access::state(*this)->length; }

Tokens Sequence::tokens() const {
  const decoder::Claim claim(*Access::state(*this));
  return state_->tokens;
}

size_t Sequence::cache_bytes() const {
  const decoder::Claim claim(*Access::state(*this));
  size_t bytes = 0;
  for (const NDArray& cache : state_->caches)
    bytes += cache.defined() ? cache.size() * size_of(cache.dtype()) : 0;
  return bytes;
}

}  // namespace tenon
