#include "compile/program.hpp"

#include <algorithm>
#include <cstring>

#include "compile/arena.hpp"
#include "core/copy.hpp"
#include "core/denormals.hpp"
#include "core/parallel.hpp"
#include "runtime/dispatch/execute.hpp"
#include "runtime/dispatch/hazards.hpp"
#include "runtime/observe/check.hpp"
#include "runtime/observe/observers.hpp"
#include "tenon/cancel.hpp"

namespace tenon {
namespace {

/// One run of a program.
class Run {
 public:
  Run(const Program& program, const void* const* inputs, void* const* outputs,
      const ActiveSettings& settings)
      : regions_(program.regions),
        inputs_(inputs),
        outputs_(outputs),
        settings_(settings),
        arena_(program.arena_bytes) {}

  void run(const Step& step, bool is_last) {
    try {
      police_fallback(*step.plan, settings_);
      if (meets_hazard(step)) return run_eagerly(step);
      if (settings_.check || settings_.log != Log::warnings || is_observed())
        return run_observed(step);
      compute(step, nullptr);
      if (is_last)
        report_call(step.plan, {true, step.bytes_reordered}, step.label, settings_.log, {}, {});
    } catch (...) {
      const std::string_view op = step.plan->op->name();
      rethrow_within(step.label.name.empty() ? text(op) : text(step.label.name, ": ", op));
    }
  }

 private:
  std::byte* address(const Place& place) const {
    const Region& region = regions_[place.region];
    switch (region.kind) {
      case Region::Kind::arena: return arena_.data() + region.position + place.offset;
      case Region::Kind::fixed: return region.fixed.get() + place.offset;
      case Region::Kind::output:
        return static_cast<std::byte*>(outputs_[region.position]) + place.offset;
      case Region::Kind::input:
        return static_cast<std::byte*>(const_cast<void*>(inputs_[region.position])) + place.offset;
      default: return nullptr;
    }
  }

  /// An outlier passes from layer to layer, so once the caller's data has shown one, every kernel
  /// that minds it looks at its own operands.
  bool meets_hazard(const Step& step) {
    const auto has = [&](Hazard hazard, size_t i) {
      const Step::Operand& operand = step.operands[i];
      return !operand.constant && has_hazard(hazard, operand.place.desc, address(operand.place));
    };
    for (const size_t i : step.inspected) is_wary_ = is_wary_ || has(Hazard::outlier, i);
    for (size_t i = 0; step.is_guarded && i < step.operands.size(); ++i) {
      const Hazard hazard = step.plan->kernel.inputs[i].avoids;
      if ((is_wary_ || !needs_scan(hazard)) && has(hazard, i)) return true;
    }
    return false;
  }

  /// Leaves the choice of kernel to an eager call, so that a program holds nothing for this case.
  void run_eagerly(const Step& step) const {
    const Call& call = step.plan->call;
    const Arrays operands = operands_of(step);
    std::vector<Output> requests;
    for (const bool wanted : call.wanted)
      requests.emplace_back(wanted ? Request::write : Request::skip);
    const Scope named = Scope::named(step.label.name, step.label.tag);
    const Scope scope({.backend = call.settings.backend,
                       .threads = settings_.threads,
                       .check = settings_.check,
                       .strict = settings_.strict,
                       .log = settings_.log,
                       .flush_denormals = settings_.flush_denormals,
                       .winograd = call.settings.winograd});
    const Arrays results = execute(*step.plan->op, operands, requests, false);

    // Later steps may share what this one converts.
    prepare(step);
    for (size_t i = 0; i < results.size(); ++i) {
      if (!call.wanted[i]) continue;
      const Elements result = elements_of(results[i]);
      copy_elements(result.desc, result.data, step.outputs[i].desc, address(step.outputs[i]));
    }
    move(step.after);
  }

  void move(const std::vector<Move>& moves) const {
    for (const Move& each : moves) each.run(address(each.from), address(each.to));
  }

  void prepare(const Step& step) const {
    for (const Place& place : step.padded) std::memset(address(place), 0, place.desc.span_bytes());
    move(step.before);
  }

  void compute(const Step& step, const Check* check) const {
    prepare(step);
    InlineVector<const void*, 16> inputs(step.inputs.size());
    for (const Place& place : step.inputs) inputs.push_back(address(place));
    InlineVector<void*> outputs(step.outputs.size());
    for (const Place& place : step.outputs) outputs.push_back(address(place));
    step.plan->kernel.run({inputs.data(), outputs.data(), address(step.scratch)});
    if (check != nullptr) check->compare(outputs.data());
    move(step.after);
  }

  NDArray array_at(const Place& place) const {
    return place.desc ? wrap_memory(place.desc, address(place), false) : NDArray();
  }

  Arrays operands_of(const Step& step) const {
    const Unobserved unobserved;
    const Scope quiet({.check = false, .log = Log::warnings});
    Arrays arrays;
    for (const Step::Operand& operand : step.operands) {
      NDArray& array = arrays.emplace_back(operand.constant ? operand.constant->evaluate()
                                                            : array_at(operand.place));
      if (step.overwrites_input && array.defined() && !operand.constant) array = array.copy();
    }
    return arrays;
  }

  std::unique_ptr<Check> start_check(const Step& step, const Arrays& operands) const {
    if (!settings_.check || step.plan->backend == Backend::reference) return nullptr;
    std::vector<const void*> data;
    for (size_t i = 0; i < operands.size(); ++i) {
      const Step::Operand& operand = step.operands[i];
      data.push_back(operand.constant ? elements_of(operands[i]).data : address(operand.place));
    }
    return std::make_unique<Check>(*step.plan, data.data());
  }

  void run_observed(const Step& step) const {
    const Arrays operands = settings_.check || is_monitored() ? operands_of(step) : Arrays();
    const std::unique_ptr<Check> check = start_check(step, operands);
    CallFacts facts{true, step.bytes_reordered, steady_seconds()};
    compute(step, check.get());
    facts.seconds = steady_seconds() - facts.start_seconds;

    Arrays results;
    for (size_t i = 0; is_monitored() && i < step.results.size(); ++i) {
      results.push_back(step.plan->call.wanted[i] ? array_at(step.results[i]) : NDArray());
    }
    const Scope scope = Scope::named(step.label.name, step.label.tag);
    report_call(step.plan, facts, current_label(), settings_.log, operands, results);
  }

  const std::vector<Region>& regions_;
  const void* const* inputs_;
  void* const* outputs_;
  const ActiveSettings& settings_;
  const Arena arena_;
  bool is_wary_ = false;
};

}  // namespace

void Program::run(const void* const* inputs, void* const* results,
                  const ActiveSettings& settings) const {
  const ThreadGuard threads(settings.threads);
  const DenormalGuard denormals(settings.flush_denormals);
  Run run(*this, inputs, results, settings);
  for (const Step& step : steps) {
    throw_if_cancelled();
    run.run(step, &step == &steps.back());
  }
}

bool Program::is_current() const { return std::ranges::all_of(watches, &Watch::holds); }

}  // namespace tenon
