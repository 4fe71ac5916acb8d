#include "runtime/tuning/choices.hpp"

#include <atomic>
#include <cmath>

#include "core/locks.hpp"
#include "tenon/memory.hpp"

namespace tenon {
namespace tuning {
namespace {

struct State {
  Choices choices;
  std::optional<TuningOptions> tuner;
};

/// Never destroyed, for calls during static destruction. Needs the lock of the choices.
State& state() {
  static auto* const instance = new State;
  return *instance;
}

constinit std::atomic<uint64_t> current_generation = 0;

/// The cache is emptied first, so a program of the new generation never finds an old plan.
void retire_plans() {
  clear_cache();
  ++current_generation;
}

}  // namespace

std::string describe_call(const Op& op, const Call& call, bool non_finite) {
  std::vector<std::string> inputs;
  for (const Desc& input : call.inputs) inputs.push_back(to_string(input));
  std::vector<std::string> outputs;
  for (size_t i = 0; i < call.outputs.size(); ++i) {
    outputs.push_back(!call.wanted[i] ? "skipped"
                      : call.given[i] ? to_string(call.outputs[i])
                                      : "new");
  }
  const ActiveSettings& settings = call.settings;
  std::vector<std::string> terms = {text("threads ", settings.threads)};
  if (settings.backend != Backend::automatic)
    terms.push_back(text("backend ", to_string(settings.backend)));
  if (settings.precision == Precision::bf16) terms.emplace_back("bf16");
  if (!settings.winograd) terms.emplace_back("no Winograd");
  if (call.training) terms.emplace_back("training");
  if (call.relaxed_nan)
    terms.emplace_back("relaxed NaN");
  else if (non_finite)
    terms.emplace_back("exact NaN");
  return text(op.name(), "(", op.attribute_text(), ") ", listed(inputs), " -> ", listed(outputs),
              "; ", listed(terms));
}

bool is_in_use() {
  const Lock lock(Guarded::choices);
  return state().tuner || !state().choices.empty();
}

std::optional<Choice> find_choice(const std::string& call) {
  const Lock lock(Guarded::choices);
  const auto found = state().choices.find(call);
  return found == state().choices.end() ? std::nullopt : std::optional(found->second);
}

Choices all_choices() {
  const Lock lock(Guarded::choices);
  return state().choices;
}

std::optional<TuningOptions> tuner_options() {
  const Lock lock(Guarded::choices);
  return state().choices.size() < max_choices ? state().tuner : std::nullopt;
}

void record_choice(const Choice& choice) {
  const Lock lock(Guarded::choices);
  state().choices.emplace(choice.call, choice);
}

void adopt_choices(Choices choices) {
  const Lock preparing(Guarded::preparation);
  const Lock lock(Guarded::choices);
  choices.insert(state().choices.begin(), state().choices.end());
  require(choices.size() <= max_choices, "the process would hold ", choices.size(),
          " choices, but the limit is ", max_choices);
  state().choices.swap(choices);
  retire_plans();
}

uint64_t generation() { return current_generation; }

}  // namespace tuning

Tuner::Tuner(const TuningOptions& options) {
  require(std::isfinite(options.seconds_per_call) && options.seconds_per_call >= 0,
          "Tuner: seconds_per_call must be finite and not negative, but is ",
          options.seconds_per_call);
  require(options.min_speedup >= 1, "Tuner: min_speedup must be at least 1, but is ",
          options.min_speedup);
  const Lock preparing(Guarded::preparation);
  const Lock lock(Guarded::choices);
  require(!tuning::state().tuner, "Tuner: another one is at work in this process");
  tuning::retire_plans();
  tuning::state().tuner = options;
}

Tuner::~Tuner() {
  const Lock lock(Guarded::choices);
  tuning::state().tuner.reset();
}

std::vector<TuningChoice> tuning_choices() {
  std::vector<TuningChoice> choices;
  for (const auto& [call, choice] : tuning::all_choices())
    choices.push_back(static_cast<const TuningChoice&>(choice));
  return choices;
}

void clear_tuning() {
  const Lock preparing(Guarded::preparation);
  const Lock lock(Guarded::choices);
  tuning::state().choices.clear();
  tuning::retire_plans();
}

}  // namespace tenon
