#pragma once

#include <atomic>

#include "decoder/network.hpp"

// What lies behind the public handles.

namespace tenon::detail {

struct DecoderState {
  decoder::Network network;
};

struct SequenceState {
  explicit SequenceState(std::shared_ptr<const DecoderState> owner) : decoder(std::move(owner)) {}

  const DecoderInfo& info() const { return decoder->network.info(); }
  /// Throws unless these may be appended.
  void require_fit(const Tokens& more) const;
  /// These two change only the count: the caches must already hold the tokens' rows.
  void append(std::span<const int64_t> more);
  void cut(int64_t kept);

  std::shared_ptr<const DecoderState> decoder;
  Tokens tokens;
  Arrays caches;
  uint64_t changes = 0;  ///< To the tokens.
  uint64_t writes = 0;   ///< To the caches.
  /// That of the tokens, for those who have no claim.
  std::atomic<int64_t> length = 0;
  std::atomic<bool> is_claimed = false;
};

struct DecoderAccess {
  template <class Handle, class State>
  static Handle handle(std::shared_ptr<State> state) {
    Handle made;
    made.state_ = std::move(state);
    return made;
  }

  template <class Handle>
  static const auto& state(const Handle& handle) {
    if (!handle.state_)
      throw InvalidArgument(
          "this handle is empty: decoders come from load_decoder, and sequences from start");
    return handle.state_;
  }
};

}  // namespace tenon::detail

namespace tenon::decoder {

/// Sole use of a sequence. It does not wait, so a callback that uses the sequence cannot hang.
class Claim {
 public:
  explicit Claim(detail::SequenceState& sequence) : sequence_(sequence) {
    if (sequence.is_claimed.exchange(true))
      throw InvalidArgument("the sequence is in use: by another thread, or twice in one batch");
  }
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;
  ~Claim() { sequence_.is_claimed = false; }

 private:
  detail::SequenceState& sequence_;
};

/// Tokens for a sequence that has been claimed.
struct Feeding {
  detail::SequenceState* sequence;
  const Tokens* tokens;
  int64_t wanted;  ///< The last this many need logits.
};

/// Appends all the tokens, or none if it throws, and gives logits [wanted, vocabulary] for each.
Arrays feed_all(const std::vector<Feeding>& feedings);

}  // namespace tenon::decoder
