#include <algorithm>
#include <random>
#include <utility>

#include "decoder/state.hpp"
#include "tenon/cancel.hpp"
#include "tenon/creation.hpp"
#include "tenon/ops/sample.hpp"
#include "tenon/ops/views.hpp"

namespace tenon {
namespace {

/// What followed the latest earlier place that ends most as the text does now. The longer the two
/// agree, the more is guessed.
Tokens guess_from(const Tokens& text, int64_t most) {
  constexpr int64_t sure_match = 8;
  const int64_t size = std::ssize(text);
  int64_t longest = 0;
  int64_t place = 0;
  for (int64_t end = size - 1; end > 0 && longest < sure_match; --end) {
    int64_t match = 0;
    while (match < std::min(end, sure_match) && text[end - 1 - match] == text[size - 1 - match])
      ++match;
    if (match > longest) std::tie(longest, place) = std::pair(match, end);
  }
  // With the token before them, these fill whole tiles of four or six rows.
  const int64_t count = longest == sure_match ? 11 : longest >= 2 ? 3 : 0;
  Tokens guess;
  for (int64_t at = place; std::ssize(guess) < std::min(count, most); ++at)
    guess.push_back(at < size ? text[at] : guess[at - size]);
  return guess;
}

uint64_t fresh_seed() {
  std::random_device device;
  return uint64_t{device()} << 32 | device();
}

}  // namespace

struct detail::GenerationState {
  GenerationState(std::shared_ptr<SequenceState> owner, Tokens prompt, const GenerateOptions& given)
      : sequence(std::move(owner)),
        sampling{given.temperature, given.top_k, given.top_p},
        generator(given.seed ? *given.seed : fresh_seed()),
        end_tokens(given.end_tokens.value_or(sequence->info().end_tokens)),
        looks_up(given.prompt_lookup),
        left(given.max_tokens.value_or(INT64_MAX)),
        unfed(std::move(prompt)),
        changes(sequence->changes) {
    sequence->require_fit(unfed);
    if (left < 0)
      throw InvalidArgument("max_tokens must be 0 or more, but is " + std::to_string(left));
    // So that bad options are refused before the prompt is paid for.
    Generator spare;
    sample(zeros({1}), spare, sampling);
  }

  std::optional<int64_t> next() {
    const decoder::Claim claim(*sequence);
    if (reason != StopReason::none) return {};
    if (sequence->changes != changes)
      throw InvalidArgument("the sequence has been fed or cut since this generation last used it");
    if (sequence->length + std::ssize(unfed) > sequence->info().context)
      return stop(left == 0 ? StopReason::max_tokens : StopReason::context_full);
    throw_if_cancelled();
    if (left == 0) {
      // Whoever else holds the sequence may go on from the whole text.
      if (sequence.use_count() > 1) decoder::feed_all({{sequence.get(), &unfed, 0}});
      return stop(StopReason::max_tokens);
    }

    const bool was_guessed = std::exchange(row_is_current, false) && row < std::ssize(guess) &&
                             guess[row] == unfed[0] && sequence->writes == writes;
    if (was_guessed)
      ++row;
    else
      compute_logits();
    // One draw for each token, so that guesses do not change them.
    const auto token = sample(select(logits, 0, row), generator, sampling).item<int64_t>();
    sequence->append(unfed);
    changes = sequence->changes;
    row_is_current = true;
    unfed.assign(1, token);
    if (std::ranges::count(end_tokens, token) > 0) return stop(StopReason::end_token);
    --left;
    return token;
  }

  /// Leaves the rows of the unfed tokens and of a guess in the caches, past the sequence's length.
  void compute_logits() {
    const int64_t length = sequence->length;
    Tokens tokens = unfed;
    Tokens guessed;
    if (looks_up) {
      Tokens text = sequence->tokens;
      text.insert(text.end(), unfed.begin(), unfed.end());
      guessed = guess_from(text, std::min(left - 1, sequence->info().context - std::ssize(text)));
      tokens.insert(tokens.end(), guessed.begin(), guessed.end());
    }
    logits = decoder::feed_all({{sequence.get(), &tokens, std::ssize(guessed) + 1}})[0];
    sequence->cut(length);
    changes = sequence->changes;
    writes = sequence->writes;
    guess = std::move(guessed);
    row = 0;
  }

  std::nullopt_t stop(StopReason why) {
    reason = why;
    logits = {};
    return std::nullopt;
  }

  std::shared_ptr<SequenceState> sequence;
  SampleOptions sampling;
  Generator generator;
  Tokens end_tokens;
  bool looks_up;
  int64_t left;  ///< Of max_tokens.
  Tokens unfed;  ///< The prompt, and later the latest token.
  /// The sequence's counts, as this generation left them.
  uint64_t changes;
  uint64_t writes = 0;
  /// Row i of the logits follows i tokens of the guess. `row` is the one that was used last.
  NDArray logits;
  Tokens guess;
  int64_t row = 0;
  bool row_is_current = false;  ///< Not after a call that threw.
  std::atomic<StopReason> reason = StopReason::none;
};

std::optional<int64_t> Generation::next() { return detail::DecoderAccess::state(*this)->next(); }

StopReason Generation::stop_reason() const { return detail::DecoderAccess::state(*this)->reason; }

std::optional<int64_t> Generation::end_token() const {
  if (stop_reason() != StopReason::end_token) return {};
  return state_->unfed[0];
}

Generation Sequence::generate(const Tokens& prompt, const GenerateOptions& options) {
  const decoder::Claim claim(*detail::DecoderAccess::state(*this));
  return detail::DecoderAccess::handle<Generation>(
      std::make_shared<detail::GenerationState>(state_, prompt, options));
}

Generation Decoder::generate(const Tokens& prompt, const GenerateOptions& options) const {
  return start().generate(prompt, options);
}

}  // namespace tenon
