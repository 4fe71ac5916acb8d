#pragma once

#include <map>
#include <optional>

#include "runtime/dispatch/plan.hpp"
#include "tenon/tuning.hpp"

// The process's tuning choices.

namespace tenon::tuning {

/// Calls beyond these limits are not tuned, which bounds both memory and the file.
inline constexpr size_t max_choices = 8192;
inline constexpr size_t max_call_length = 4096;
/// The highest `Call::variant` that is tried.
inline constexpr int max_variant = 7;

struct Choice : TuningChoice {
  int variant = 0;
};

/// By their calls.
using Choices = std::map<std::string, Choice>;

/// All that decides a plan, in words that every process spells alike.
std::string describe_call(const Op& op, const Call& call, bool non_finite);

/// Whether there are choices, or a Tuner that makes them.
bool is_in_use();
std::optional<Choice> find_choice(const std::string& call);
Choices all_choices();

/// The options of the Tuner, if one lives and there is room for another choice.
std::optional<TuningOptions> tuner_options();
/// Keeps what was measured for a call that no plan serves yet.
void record_choice(const Choice& choice);
/// Adds choices in place of those for the same calls, and retires the plans made so far.
void adopt_choices(Choices choices);

/// Differs from its earlier values once plans that were made then may hide a choice.
uint64_t generation();

}  // namespace tenon::tuning
