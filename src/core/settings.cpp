#include "core/settings.hpp"

#include <array>
#include <atomic>
#include <cstdlib>
#include <span>
#include <utility>

#include "core/errors.hpp"
#include "core/locks.hpp"
#include "core/parallel.hpp"
#include "core/platform/cpu_count.hpp"

namespace tenon {

struct detail::ScopeState {
  /// Its own changes on top of those of the enclosing scopes.
  Settings settings;
  Label label;
  const ScopeState* outer = nullptr;
};

namespace {

using State = detail::ScopeState;

constexpr int max_threads = 1024;
constexpr std::array<std::string_view, 4> backend_names = {"auto", "onednn", "native", "reference"};
constexpr std::array<std::string_view, 2> precision_names = {"f32", "bf16"};
constexpr std::array<std::string_view, 3> log_names = {"warnings", "fallback", "dispatch"};

thread_local const State* innermost = nullptr;

template <class Enum>
Enum parse(std::string_view setting, std::span<const std::string_view> names,
           std::string_view name) {
  std::string choices;
  for (size_t i = 0; i < names.size(); ++i) {
    if (name == names[i]) return static_cast<Enum>(i);
    if (i > 0) choices += i + 1 < names.size() ? ", " : " or ";
    choices += names[i];
  }
  fail("the ", setting, " must be ", choices, ", but is '", name, "'");
}

template <class Field, class T>
Field updated(Field field, const std::optional<T>& change) {
  if constexpr (std::is_same_v<Field, std::optional<T>>)
    return change ? change : field;
  else
    return static_cast<Field>(change.value_or(field));
}

/// Copies the fields that `changes` has into `target`, which is Settings or ActiveSettings.
template <class Target>
void overlay(Target& target, const Settings& changes) {
  target.backend = updated(target.backend, changes.backend);
  target.threads = updated(target.threads, changes.threads);
  target.check = updated(target.check, changes.check);
  target.strict = updated(target.strict, changes.strict);
  target.log = updated(target.log, changes.log);
  target.flush_denormals = updated(target.flush_denormals, changes.flush_denormals);
  target.winograd = updated(target.winograd, changes.winograd);
  target.precision = updated(target.precision, changes.precision);
}

int default_threads() {
  static const int64_t asked =
      std::strtol(std::string(environment_variable("OMP_NUM_THREADS")).c_str(), nullptr, 10);
  return static_cast<int>(std::min<int64_t>(asked > 0 ? asked : usable_cores(), max_threads));
}

ActiveSettings read_environment() {
  ActiveSettings settings;
  if (const std::string_view name = environment_variable("TENON_BACKEND"); !name.empty()) {
    try {
      settings.backend = parse_backend(name);
    } catch (...) {
      rethrow_within("TENON_BACKEND");
    }
  }
  const std::string_view check = environment_variable("TENON_CHECK");
  require(check.empty() || check == "0" || check == "1", "TENON_CHECK must be 0 or 1, but is '",
          check, "'");
  settings.check = check == "1";

  const std::string_view log = environment_variable("TENON_LOG");
  require(log.empty() || log == "fallback" || log == "dispatch",
          "TENON_LOG must be fallback or dispatch, but is '", log, "'");
  if (!log.empty()) settings.log = log == "fallback" ? Log::fallback : Log::dispatch;
  return settings;
}

std::atomic<ActiveSettings>& process_defaults() {
  static_assert(std::atomic<ActiveSettings>::is_always_lock_free);
  static std::atomic<ActiveSettings> defaults = read_environment();
  return defaults;
}

}  // namespace

std::string_view environment_variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

std::string_view to_string(Backend backend) {
  return backend_names.at(static_cast<size_t>(backend));
}

Backend parse_backend(std::string_view name) {
  return parse<Backend>("backend", backend_names, name);
}

std::string_view to_string(Precision precision) {
  return precision_names.at(static_cast<size_t>(precision));
}

Precision parse_precision(std::string_view name) {
  return parse<Precision>("precision", precision_names, name);
}

std::string_view to_string(Log log) { return log_names.at(static_cast<size_t>(log)); }

Log parse_log(std::string_view name) { return parse<Log>("log", log_names, name); }

void validate(const Settings& settings) {
  const int threads = settings.threads.value_or(0);
  require(threads >= 0 && threads <= max_threads, "threads must be from 1 to ", max_threads,
          ", or 0 for the default, but is ", threads);
  require(settings.backend <= Backend::reference, "there is no such backend");
}

void configure(const Settings& settings) {
  validate(settings);
  std::atomic<ActiveSettings>& defaults = process_defaults();
  const Lock lock(Guarded::settings);
  ActiveSettings changed = defaults;
  overlay(changed, settings);
  defaults = changed;
}

ActiveSettings active_settings(const Settings* overrides) {
  ActiveSettings settings = process_defaults().load(std::memory_order_relaxed);
  if (innermost != nullptr) overlay(settings, innermost->settings);
  if (overrides != nullptr) overlay(settings, *overrides);
  if (settings.threads == 0) settings.threads = static_cast<int16_t>(default_threads());
  const int most = in_parallel_region() || is_forked_child() ? 1 : largest_team();
  if (settings.threads > most) settings.threads = static_cast<int16_t>(most);
  return settings;
}

Settings current_settings() {
  recount_cpus();
  const ActiveSettings active = active_settings();
  return {active.backend, active.threads,         active.check,    active.strict,
          active.log,     active.flush_denormals, active.winograd, active.precision};
}

int num_threads() {
  recount_cpus();
  return active_settings().threads;
}

const Label& current_label() {
  static const auto* const none = new Label;
  return innermost != nullptr ? innermost->label : *none;
}

ScopePause::ScopePause() : paused_(std::exchange(innermost, nullptr)) {}

ScopePause::~ScopePause() { innermost = paused_; }

Scope::Scope(const Settings& settings) : Scope(settings, {}, {}) {}

Scope Scope::named(std::string_view name, std::string_view tag) { return {{}, name, tag}; }

Scope::Scope(const Settings& settings, std::string_view name, std::string_view tag)
    : state_(innermost != nullptr ? std::make_unique<State>(*innermost)
                                  : std::make_unique<State>()) {
  validate(settings);
  overlay(state_->settings, settings);
  Label& label = state_->label;
  if (!label.name.empty() && !name.empty()) label.name += '/';
  label.name += name;
  if (!tag.empty()) label.tag = tag;
  state_->outer = std::exchange(innermost, state_.get());
}

Scope::~Scope() {
  // Scopes held by a garbage collector may end in any order.
  for (const State** link = &innermost; *link != nullptr;
       link = &const_cast<State*>(*link)->outer) {
    if (*link != state_.get()) continue;
    *link = state_->outer;
    break;
  }
}

}  // namespace tenon
