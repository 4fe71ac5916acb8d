#include "runtime/observe/observers.hpp"

#include <pthread.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "core/log.hpp"
#include "tenon/autograd.hpp"

namespace tenon {
namespace {

thread_local detail::Observer* innermost = nullptr;

}  // namespace

/// A link in this thread's list of observers.
struct detail::Observer {
  Observer(Monitor::Callback function, bool arrays)
      : callback(std::move(function)),
        wants_arrays(arrays),
        outer(std::exchange(innermost, this)) {}
  Observer(const Observer&) = delete;
  Observer& operator=(const Observer&) = delete;
  ~Observer() {
    Observer** link = &innermost;
    while (*link != nullptr && *link != this) link = &(*link)->outer;
    if (*link == this) *link = outer;
  }

  Monitor::Callback callback;
  bool wants_arrays;
  Observer* outer;
  std::vector<ProfileRow> preparations;
};

namespace {

/// The reference is worth a warning from this many elements on.
constexpr int64_t large_array = 32768;

struct LastCall {
  PlanPointer plan;
  CallFacts facts;
  Label label;
};

/// A thread_local object would be destroyed before the static ones, which may still make calls.
LastCall& last_call_of_thread() {
  thread_local LastCall* last = nullptr;
  if (last != nullptr) return *last;
  static const pthread_key_t key = [] {
    pthread_key_t created{};
    pthread_key_create(&created, [](void* /*same*/) { delete std::exchange(last, nullptr); });
    return created;
  }();
  last = new LastCall;
  pthread_setspecific(key, last);
  return *last;
}

NamedArrays with_names(const NameList& names, ArraySpan arrays) {
  NamedArrays named;
  for (size_t i = 0; i < arrays.size(); ++i) {
    if (!arrays[i].defined()) continue;
    const bool is_repeated = names.is_variadic() && i + 1 >= names.size();
    named[is_repeated ? text(names[i], i + 1 - names.size()) : text(names[i])] = arrays[i];
  }
  return named;
}

/// A faster native kernel that steps aside for the expected backend is no fallback.
bool fell_back(const Plan& plan) {
  const Backend asked = plan.call.settings.backend;
  const Backend expected = asked == Backend::automatic ? Backend::onednn : asked;
  for (const Refusal& refusal : plan.refusals) {
    if (refusal.backend == expected && plan.backend != expected) return true;
  }
  return false;
}

}  // namespace

Monitor::Monitor(Callback callback) {
  require(static_cast<bool>(callback), "Monitor: the callback is empty");
  state_ = std::make_unique<detail::Observer>(std::move(callback), true);
}

Monitor::~Monitor() = default;

Profiler::Profiler()
    : state_(std::make_unique<detail::Observer>(
          [this](const CallReport& report, const auto& /*inputs*/, const auto& /*outputs*/) {
            calls_.push_back(report);
          },
          false)) {}

Profiler::~Profiler() = default;

void Profiler::clear() {
  calls_.clear();
  state_->preparations.clear();
}

const std::vector<ProfileRow>& Profiler::preparation() const { return state_->preparations; }

Unobserved::Unobserved() : hidden_(std::exchange(innermost, nullptr)) {}

Unobserved::~Unobserved() { innermost = hidden_; }

double steady_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

bool is_observed() { return innermost != nullptr; }

bool is_monitored() {
  for (const detail::Observer* observer = innermost; observer != nullptr;
       observer = observer->outer) {
    if (observer->wants_arrays) return true;
  }
  return false;
}

void police_fallback(const Plan& plan, const ActiveSettings& settings) {
  if (!plan.fell_to_reference) return;
  if (!settings.strict && plan.call.largest_size() < large_array) return;
  const std::string story = to_string(make_report(plan, {}, current_label()));
  require<Unsupported>(!settings.strict,
                       "strict mode forbids falling back to the reference: ", story);
  warn_once(text(plan.op->name(), plan.call.inputs[0].dtype), "slow reference kernel: " + story);
}

void report_call(PlanPointer plan, const CallFacts& facts, const Label& label, Log log,
                 ArraySpan inputs, ArraySpan outputs) {
  if (log == Log::dispatch || (log == Log::fallback && fell_back(*plan))) {
    log_line(to_string(make_report(*plan, facts, label)));
  }
  if (is_observed()) {
    const CallReport report = make_report(*plan, facts, label);
    const OpNames& names = plan->op->names();
    const NamedArrays named_inputs =
        is_monitored() ? with_names(names.inputs, inputs) : NamedArrays();
    const NamedArrays named_outputs =
        is_monitored() ? with_names(names.outputs, outputs) : NamedArrays();
    const detail::Observer* observer = innermost;
    const Unobserved unobserved;
    const NoGrad no_grad;
    for (; observer != nullptr; observer = observer->outer) {
      observer->callback(report, named_inputs, named_outputs);
    }
  }
  LastCall& last = last_call_of_thread();
  last.plan = std::move(plan);
  last.facts = facts;
  if (!label.name.empty() || !last.label.name.empty()) last.label.name = label.name;
  if (!label.tag.empty() || !last.label.tag.empty()) last.label.tag = label.tag;
}

void report_preparation(std::string_view part, int64_t times, double seconds) {
  for (detail::Observer* observer = innermost; observer != nullptr; observer = observer->outer) {
    std::vector<ProfileRow>& rows = observer->preparations;
    auto row = std::ranges::find(rows, part, &ProfileRow::implementation);
    if (row == rows.end())
      row = rows.insert(row, {.op = "preparation", .implementation = std::string(part)});
    row->calls += times;
    row->seconds += seconds;
  }
}

CallReport last_call() {
  const LastCall& last = last_call_of_thread();
  require(last.plan != nullptr, "last_call: this thread has not called an operator yet");
  return make_report(*last.plan, last.facts, last.label);
}

}  // namespace tenon
