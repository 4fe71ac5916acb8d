#include "compile/program.hpp"

#include <algorithm>
#include <cstring>

#include "core/copy.hpp"
#include "core/denormals.hpp"
#include "core/inline_vector.hpp"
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
      const ActiveSettings& settings, const Arena& arena)
      : program_(program),
        inputs_(inputs),
        outputs_(outputs),
        settings_(settings),
        arena_(arena),
        is_wary_(program.outline->training.has_value()) {}

  void run(const Step& step, bool is_last) {
    if (step.carries_over &&
        address(program_.operands_of(step)[0]) == address(program_.results_of(step)[0])) {
      return;
    }
    const PlanPointer& plan = program_.plans[step.plan];
    try {
      police_fallback(*plan, settings_);
      if (meets_hazard(step)) return run_eagerly(step);
      if (settings_.check || settings_.log != Log::warnings || is_observed())
        return run_observed(step);
      compute(step, nullptr);
      if (is_last)
        report_call(plan, {true, step.bytes_reordered}, program_.label_of(step), settings_.log, {},
                    {});
    } catch (...) {
      const std::string& name = program_.label_of(step).name;
      rethrow_within(name.empty() ? text(plan->op->name()) : text(name, ": ", plan->op->name()));
    }
  }

 private:
  const Plan& plan_of(const Step& step) const { return *program_.plans[step.plan]; }
  const Desc& desc_at(const Place& place) const { return program_.descs[place.desc]; }

  std::byte* address(const Place& place) const {
    const Region& region = program_.regions[place.region];
    switch (region.kind) {
      case Region::Kind::arena: return arena_.data() + region.position + place.offset;
      case Region::Kind::fixed: return reinterpret_cast<std::byte*>(region.position) + place.offset;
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
      const Place& operand = program_.operands_of(step)[i];
      return program_.constant_at(operand) == nullptr &&
             has_hazard(hazard, desc_at(operand), address(operand));
    };
    if (step.is_entrance) {
      for (const size_t i : program_.outline->notes[step.node].entrances)
        is_wary_ = is_wary_ || has(Hazard::outlier, i);
    }
    for (size_t i = 0; step.is_guarded && i < step.input_count; ++i) {
      const Hazard hazard = plan_of(step).kernel.inputs[i].avoids;
      if ((is_wary_ || !needs_scan(hazard)) && has(hazard, i)) return true;
    }
    return false;
  }

  /// Leaves the choice of kernel to an eager call, so that a program holds nothing for this case.
  void run_eagerly(const Step& step) const {
    const Call& call = plan_of(step).call;
    const Arrays operands = operands_of(step);
    std::vector<Output> requests;
    for (const bool wanted : call.wanted)
      requests.emplace_back(wanted ? Request::write : Request::skip);
    const Scope named = Scope::named(program_.label_of(step).name, program_.label_of(step).tag);
    const Scope scope({.backend = call.settings.backend,
                       .threads = settings_.threads,
                       .check = settings_.check,
                       .strict = settings_.strict,
                       .log = settings_.log,
                       .flush_denormals = settings_.flush_denormals,
                       .winograd = call.settings.winograd});
    const Arrays results = execute(*plan_of(step).op, operands, requests, call.training);

    // Later steps may share what this one converts.
    prepare(step);
    for (size_t i = 0; i < results.size(); ++i) {
      if (!call.wanted[i]) continue;
      const Elements result = elements_of(results[i]);
      const Place& output = program_.outputs_of(step)[i];
      copy_elements(result.desc, result.data, desc_at(output), address(output));
    }
    finish(step);
  }

  void prepare(const Step& step) const {
    for (const auto& [kind, index, from, to] : program_.moves_of(step)) {
      if (kind == Move::Kind::clear)
        std::memset(address(to), 0, desc_at(to).span_bytes());
      else if (kind == Move::Kind::convert_input)
        plan_of(step).input_conversions[index](address(from), address(to));
      else if (kind == Move::Kind::pack)
        plan_of(step).kernel.inputs[index].packing->pack(address(from), address(to));
    }
  }

  void finish(const Step& step) const {
    for (const auto& [kind, index, from, to] : program_.moves_of(step)) {
      if (kind == Move::Kind::convert_output)
        plan_of(step).output_conversions[index](address(from), address(to));
    }
  }

  void compute(const Step& step, const Check* check) const {
    prepare(step);
    InlineVector<const void*, 16> inputs(step.input_count);
    for (const Place& place : program_.inputs_of(step)) inputs.push_back(address(place));
    InlineVector<void*> outputs(step.output_count);
    for (const Place& place : program_.outputs_of(step)) outputs.push_back(address(place));
    plan_of(step).kernel.run({inputs.data(), outputs.data(), address(program_.scratch_of(step))});
    if (check != nullptr) check->compare(outputs.data());
    finish(step);
  }

  NDArray array_at(const Place& place) const {
    return desc_at(place) ? wrap_memory(desc_at(place), address(place), false) : NDArray();
  }

  Arrays operands_of(const Step& step) const {
    const Unobserved unobserved;
    const Scope quiet({.check = false, .log = Log::warnings});
    Arrays arrays;
    for (const Place& operand : program_.operands_of(step)) {
      const Constant* constant = program_.constant_at(operand);
      NDArray& array =
          arrays.emplace_back(constant != nullptr ? constant->evaluate() : array_at(operand));
      if (step.overwrites_input && array.defined() && constant == nullptr) array = array.copy();
    }
    return arrays;
  }

  std::unique_ptr<Check> start_check(const Step& step, const Arrays& operands) const {
    if (!settings_.check || plan_of(step).backend == Backend::reference) return nullptr;
    std::vector<const void*> data;
    for (size_t i = 0; i < operands.size(); ++i) {
      const Place& operand = program_.operands_of(step)[i];
      data.push_back(program_.constant_at(operand) != nullptr ? elements_of(operands[i]).data
                                                              : address(operand));
    }
    return std::make_unique<Check>(plan_of(step), data.data());
  }

  void run_observed(const Step& step) const {
    const Arrays operands = settings_.check || is_monitored() ? operands_of(step) : Arrays();
    const std::unique_ptr<Check> check = start_check(step, operands);
    CallFacts facts{true, step.bytes_reordered, steady_seconds()};
    compute(step, check.get());
    facts.seconds = steady_seconds() - facts.start_seconds;

    Arrays results;
    for (size_t i = 0; is_monitored() && i < step.output_count; ++i) {
      const bool is_wanted = plan_of(step).call.wanted[i];
      results.push_back(is_wanted ? array_at(program_.results_of(step)[i]) : NDArray());
    }
    const Scope scope = Scope::named(program_.label_of(step).name, program_.label_of(step).tag);
    report_call(program_.plans[step.plan], facts, current_label(), settings_.log, operands,
                results);
  }

  const Program& program_;
  const void* const* inputs_;
  void* const* outputs_;
  const ActiveSettings& settings_;
  const Arena& arena_;
  bool is_wary_;  ///< From the start in training, where gradients bring outliers of their own.
};

}  // namespace

void Program::run(const void* const* inputs, void* const* results,
                  const ActiveSettings& settings) const {
  run({0, steps.size(), Arena(arena_bytes)}, inputs, results, settings);
}

void Program::run(const Part& part, const void* const* inputs, void* const* results,
                  const ActiveSettings& settings) const {
  const ThreadGuard threads(settings.threads);
  const DenormalGuard denormals(settings.flush_denormals);
  Run run(*this, inputs, results, settings, part.arena);
  for (size_t step = part.begin; step < part.end; ++step) {
    // The variables are all written, or none.
    if (step <= first_update || step >= first_backward) throw_if_cancelled();
    run.run(steps[step], step + 1 == part.end);
  }
}

const Label& Program::label_of(const Step& step) const {
  static const auto* const none = new Label;  // Never destroyed, for calls during exit.
  return step.node != Step::no_node ? outline->notes[step.node].label : *none;
}

Constant* Program::constant_at(const Place& operand) const {
  const Region& region = regions[operand.region];
  return region.kind == Region::Kind::recipe ? outline->constants[region.position].get() : nullptr;
}

}  // namespace tenon
