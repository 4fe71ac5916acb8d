#include "compile/program.hpp"

#include <algorithm>
#include <cstring>

#include "compile/arena.hpp"
#include "core/denormals.hpp"
#include "core/parallel.hpp"
#include "runtime/check.hpp"
#include "runtime/observers.hpp"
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

  void run(const Step& step, bool is_last) const {
    try {
      police_fallback(*step.plan, settings_);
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

  void compute(const Step& step, const Check* check) const {
    for (const Place& place : step.padded) std::memset(address(place), 0, place.desc.span_bytes());
    for (const Move& move : step.before) move.run(address(move.from), address(move.to));
    InlineVector<const void*, 16> inputs(step.inputs.size());
    for (const Place& place : step.inputs) inputs.push_back(address(place));
    InlineVector<void*> outputs(step.outputs.size());
    for (const Place& place : step.outputs) outputs.push_back(address(place));
    step.plan->kernel.run({inputs.data(), outputs.data(), address(step.scratch)});
    if (check != nullptr) check->compare(outputs.data());
    for (const Move& move : step.after) move.run(address(move.from), address(move.to));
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
};

}  // namespace

void Program::run(const void* const* inputs, void* const* results,
                  const ActiveSettings& settings) const {
  const ThreadGuard threads(settings.threads);
  const DenormalGuard denormals(settings.flush_denormals);
  const Run run(*this, inputs, results, settings);
  for (const Step& step : steps) {
    throw_if_cancelled();
    run.run(step, &step == &steps.back());
  }
}

bool Program::is_current() const { return std::ranges::all_of(watches, &Watch::holds); }

}  // namespace tenon
