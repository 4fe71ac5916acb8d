#include "runtime/tuning/tuner.hpp"

#include <algorithm>

#include "core/locks.hpp"
#include "core/parallel.hpp"
#include "runtime/dispatch/registry.hpp"
#include "runtime/dispatch/selection.hpp"
#include "runtime/observe/observers.hpp"
#include "runtime/tuning/choices.hpp"
#include "runtime/tuning/race.hpp"
#include "runtime/tuning/trial.hpp"

namespace tenon::tuning {
namespace {

/// Leaves out calls with nothing to choose from, such as a user's own operators, and those with
/// indices or seeds, which cannot be made up.
bool is_tunable(const Plan& plan) {
  const Call& call = plan.call;
  const auto is_empty = [](const Desc& desc) { return desc && desc.size() == 0; };
  const auto is_index = [](const Desc& desc) { return desc && desc.dtype == DType::i64; };
  if (std::ranges::any_of(call.inputs, is_empty) || std::ranges::any_of(call.outputs, is_empty) ||
      std::ranges::any_of(call.inputs, is_index) || call.settings.backend == Backend::reference)
    return false;
  return Registry::instance().entry_of(*plan.op).offers.size() > 1 ||
         plan.op->flops(call.inputs, call.outputs) > 0;
}

/// A backend that the settings name has no rivals.
bool may_run_on(const Call& call, Backend backend) {
  return call.settings.backend == Backend::automatic || call.settings.backend == backend;
}

/// Gives `plan` the kernel of a choice, unless no offer has it for this call.
bool follow(const Choice& choice, Plan& plan, bool non_finite) {
  if (!may_run_on(plan.call, choice.backend) || choice.threads > plan.call.settings.threads)
    return false;
  const int threads = choice.threads;
  Call call = plan.call;
  call.variant = choice.variant;
  call.all_threads = threads > 0;
  if (threads > 0) call.settings.threads = static_cast<int16_t>(threads);
  const ThreadGuard preparing(call.settings.threads);
  for_each_kernel(*plan.op, call, non_finite, choice.backend, [&](Kernel kernel) {
    plan.tuned = kernel.name == choice.implementation;
    if (plan.tuned) plan.kernel = std::move(kernel);
    return !plan.tuned;
  });
  if (!plan.tuned) return false;
  plan.backend = choice.backend;
  if (threads == 0) return true;
  plan.kernel.name += text(" (", threads, threads == 1 ? " thread)" : " threads)");
  plan.kernel.run = [run = std::move(plan.kernel.run), threads](const Buffers& buffers) {
    const ThreadGuard running(threads);
    run(buffers);
  };
  return true;
}

/// The search for one call's fastest candidate: first among kernels, then among thread counts.
class Search {
 public:
  Search(const Plan& blank, const Plan& standard, bool non_finite, const TuningOptions& options)
      : blank_(blank), non_finite_(non_finite), options_(options), trial_(standard) {
    Choice choice;
    choice.backend = standard.backend;
    choice.implementation = choice.default_implementation = standard.kernel.name;
    field_.push_back({choice, trial_.enter(standard)});
    standard_ = field_[0];
  }

  Choice run() {
    add_kernels();
    keep_fastest(0.4);
    add_thread_counts();
    keep_fastest(0.2);

    // The winner of a race is partly the luckiest, so it must prove itself on new timings.
    const Candidate* const pair[] = {&standard_, field_.data()};
    const bool is_contested = field_[0].choice.replaces_default;
    const double end = deadline(is_contested ? 0.4 : 0);
    const Duel result = duel([&](size_t i) { return trial_.time(pair[i]->entrant); },
                             [&] { return steady_seconds() >= end; }, options_.min_speedup);
    const bool replaces = is_contested && result.challenger_wins;
    Choice choice = replaces ? field_[0].choice : standard_.choice;
    choice.default_seconds = result.default_seconds;
    choice.seconds = replaces ? result.challenger_seconds : result.default_seconds;
    return choice;
  }

 private:
  struct Candidate {
    Choice choice;
    Trial::Entrant entrant;
  };

  double deadline(double share) const {
    return steady_seconds() + share * options_.seconds_per_call;
  }

  /// A candidate is built as a loaded choice will be, so what is timed is what will run.
  void add(Choice choice) {
    choice.replaces_default = true;
    Plan plan = blank_;
    if (!follow(choice, plan, non_finite_)) return;
    plan_conversions(plan);
    Trial::Entrant entrant = trial_.enter(std::move(plan));
    if (trial_.agrees(entrant)) field_.push_back({std::move(choice), std::move(entrant)});
  }

  void add_kernels() {
    for (const Backend backend : {Backend::onednn, Backend::native}) {
      if (!may_run_on(blank_.call, backend)) continue;
      Choice choice = standard_.choice;
      std::vector<std::string> seen;
      if (choice.backend == backend) seen.push_back(choice.implementation);
      choice.backend = backend;
      for (Call call = blank_.call; call.variant <= max_variant; ++call.variant) {
        for_each_kernel(*blank_.op, call, non_finite_, backend, [&](const Kernel& kernel) {
          if (std::ranges::count(seen, kernel.name) > 0) return true;
          choice.implementation = seen.emplace_back(kernel.name);
          choice.variant = call.variant;
          add(choice);
          return true;
        });
      }
    }
  }

  void add_thread_counts() {
    // The rules give a call of this length all threads already.
    constexpr double long_call = 100e-6;
    const int most = blank_.call.settings.threads;
    if (most == 1) return;
    Choice choice = field_[0].choice;
    const bool is_long = trial_.time(field_[0].entrant) > long_call;
    for (choice.threads = is_long ? most / 2 : most; choice.threads > 0; choice.threads /= 2)
      add(choice);
  }

  void keep_fastest(double share) {
    const double end = deadline(share);
    const size_t winner = fastest(
        field_.size(), [&](size_t i) { return trial_.time(field_[i].entrant); },
        [&] { return steady_seconds() >= end; });
    std::swap(field_[0], field_[winner]);
    field_.resize(1);
  }

  const Plan& blank_;
  bool non_finite_;
  TuningOptions options_;
  Trial trial_;
  Candidate standard_;
  std::vector<Candidate> field_;
};

std::optional<Choice> measure(const Plan& blank, bool non_finite, const TuningOptions& options) {
  Plan standard = blank;
  select_kernel(standard, non_finite);
  if (standard.backend == Backend::reference || !may_run_on(blank.call, standard.backend))
    return std::nullopt;
  plan_conversions(standard);
  try {
    return Search(blank, standard, non_finite, options).run();
  } catch (const InvalidArgument&) {
    // The kernel refuses the made-up values, which says nothing about the user's.
    return std::nullopt;
  }
}

void select_tuned_kernel(Plan& plan, bool non_finite) {
  if (!is_tunable(plan)) return select_kernel(plan, non_finite);
  const std::string call = describe_call(*plan.op, plan.call, non_finite);
  std::optional<Choice> choice = find_choice(call);
  const std::optional<TuningOptions> options = tuner_options();
  if (!choice && options && call.size() <= max_call_length) {
    // Two measurements at once would spoil each other.
    const Lock measuring(Guarded::measurement);
    choice = measure(plan, non_finite, *options);
    if (choice) {
      choice->call = call;
      record_choice(*choice);
    }
  }
  if (choice && choice->replaces_default) {
    if (follow(*choice, plan, non_finite)) return;
    plan.refusals.push_back(
        {choice->backend, text("the tuned choice ", choice->implementation, " does not apply")});
  }
  select_kernel(plan, non_finite);
}

}  // namespace

PlanPointer make_tuned_plan(const Query& query) {
  return make_plan(query, is_in_use() ? select_tuned_kernel : select_kernel);
}

}  // namespace tenon::tuning
