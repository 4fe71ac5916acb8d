#include <algorithm>
#include <unordered_set>

#include "compile/entrances.hpp"
#include "compile/placement.hpp"
#include "core/parallel.hpp"
#include "ops/concat.hpp"
#include "ops/gather.hpp"
#include "ops/views.hpp"
#include "runtime/dispatch/execute.hpp"
#include "runtime/dispatch/hazards.hpp"
#include "runtime/observe/observers.hpp"
#include "runtime/operator/copy_op.hpp"
#include "runtime/tuning/trial.hpp"
#include "tenon/cancel.hpp"
#include "tenon/compile.hpp"

namespace tenon {
namespace {

size_t element_bytes(const Desc& desc) { return desc.size() * size_of(desc.dtype); }

size_t constant_bytes(const Graph& graph) {
  std::unordered_set<const Constant*> counted;
  size_t bytes = 0;
  for (const Node* node : graph.nodes()) {
    // A table of embeddings is large, but little of it is read.
    if (node->op->is(Gather::names)) continue;
    for (const Value* input : node->inputs) {
      if (input != nullptr && input->constant && counted.insert(input->constant.get()).second)
        bytes += element_bytes(input->desc);
    }
  }
  return bytes;
}

/// What the step's kernel avoids and finds in a constant. The elements that were read for this go
/// into `evaluated`, so that packing them need not follow the recipe again.
Hazard hazard_in_constants(const Step& step, std::vector<Buffer>& evaluated) {
  for (size_t i = 0; i < step.operands.size(); ++i) {
    const Hazard hazard = step.plan->kernel.inputs[i].avoids;
    Constant* const constant = step.operands[i].constant.get();
    if (hazard == Hazard::none || constant == nullptr) continue;
    const auto scan = [&] {
      return has_hazard(hazard, constant->desc(), evaluated.emplace_back(constant->plain()).get());
    };
    if (constant->answer(reason_for(hazard), scan)) return hazard;
  }
  return Hazard::none;
}

class Lowering {
 public:
  Lowering(const Graph& graph, const CompileOptions& options)
      : graph_(graph), options_(options), layouts_(graph), entrances_(find_entrances(graph)) {}

  Program run() {
    std::vector<Place> outputs;
    placement_ = place_values(graph_, layouts_, options_.fuse, program_, outputs);
    for (size_t i = 0; i < graph_.inputs().size(); ++i) {
      const Value* input = graph_.inputs()[i];
      homes_[input] = add_region({Region::Kind::input, i, input->desc.span_bytes()}, input->desc);
    }
    for (const Node* node : graph_.nodes()) {
      throw_if_cancelled();
      try {
        lower(*node);
      } catch (...) {
        if (node->label.name.empty()) throw;
        rethrow_within(node->label.name);
      }
    }
    for (size_t i = 0; i < outputs.size(); ++i) deliver(graph_.outputs()[i], outputs[i], {});
    // No one asks about outliers after the last kernel that minds them.
    for (size_t i = program_.steps.size(); i-- > 0;) {
      if (program_.steps[i].is_guarded) break;
      program_.steps[i].inspected.clear();
    }
    return std::move(program_);
  }

 private:
  Place add_region(Region region, const Desc& desc) {
    program_.regions.push_back(std::move(region));
    return {program_.regions.size() - 1, 0, desc};
  }

  Place add_fixed(Buffer buffer, size_t bytes, const Desc& desc) {
    return add_region({Region::Kind::fixed, 0, bytes, std::move(buffer)}, desc);
  }

  Step::Operand operand(const Value* value) {
    if (value == nullptr) return {};
    if (value->constant) return {{0, 0, value->desc}, value->constant};
    if (value->exposed.defined() && !homes_.contains(value)) {
      const Elements elements = elements_of(value->exposed);
      homes_[value] = add_fixed(Buffer(elements.buffer, static_cast<std::byte*>(elements.data)), 0,
                                elements.desc);
    }
    return {homes_.at(value)};
  }

  void lower(const Node& node) {
    if (node.op->is_view()) return lower_view(node);
    if (node.op->as<Concat>() != nullptr && options_.fuse) {
      const Place& whole = homes_[node.output()] = placement_.at(node.output());
      const std::vector<Place> places = places_of_parts(node, whole);
      for (size_t i = 0; i < places.size(); ++i) deliver(node.inputs[i], places[i], node.label);
      return;
    }

    Step step{.label = node.label};
    for (const Value* input : node.inputs) step.operands.push_back(operand(input));
    if (const auto entrance = entrances_.find(&node); entrance != entrances_.end())
      step.inspected = entrance->second;
    std::vector<std::optional<Place>> targets;
    std::vector<bool> wanted;
    for (const Value* output : node.outputs) {
      const auto placed = placement_.find(output);
      targets.push_back(placed != placement_.end() ? std::optional(placed->second) : std::nullopt);
      wanted.push_back(output->uses > 0);
    }
    ActiveSettings settings = node.settings;
    settings.threads = settings_.threads;
    const Step& added = add_step(std::move(step), *node.op, targets, wanted, settings);
    for (size_t i = 0; i < node.outputs.size(); ++i) homes_[node.outputs[i]] = added.results[i];
  }

  /// A view costs no step, unless the layout at hand cannot express it.
  void lower_view(const Node& node) {
    const Step::Operand source = operand(node.inputs[0]);
    Place base = source.place;
    if (source.constant)
      base = add_fixed(source.constant->plain(), base.desc.span_bytes(), base.desc);
    const auto view_of = [&](const Desc& desc) {
      return desc.layout.is_blocked() ? std::nullopt
                                      : node.op->view({desc.shape, desc.layout.strides});
    };
    if (!view_of(base.desc)) {
      // Copy into the order that gives the result its best layout, if there is one.
      const Desc best = layouts_.of(node.output());
      const std::optional<View> order =
          node.op->is(Reshape::names)
              ? View{best.shape, best.layout.strides}.reshaped(base.desc.shape)
              : std::nullopt;
      Desc desc(base.desc.shape, base.desc.dtype);
      if (order) desc.layout.strides = order->strides;
      const Place copied = add_temporary(program_, desc);
      copy({base}, copied, node.label);
      base = copied;
    }
    const View view = view_of(base.desc).value_or(View{});
    homes_[node.output()] = {base.region,
                             base.offset + view.offset * size_of(base.desc.dtype),
                             {view.shape, base.desc.dtype, {view.strides}}};
  }

  /// Makes sure that a value is at `target`.
  void deliver(const Value* value, const Place& target, const Label& label) {
    const auto placed = placement_.find(value);
    if (placed != placement_.end() && placed->second == target) return;
    if (target.desc.size() > 0) copy(operand(value), target, label);
  }

  void copy(Step::Operand from, const Place& to, const Label& label) {
    Step step{
        .label = label, .operands = {std::move(from)}, .bytes_reordered = element_bytes(to.desc)};
    add_step(std::move(step), OpOf(Copy{to.desc.dtype}), {to}, {true}, settings_);
  }

  const Step& add_step(Step step, const Op& op, const std::vector<std::optional<Place>>& targets,
                       const std::vector<bool>& wanted, const ActiveSettings& settings) {
    std::vector<const Desc*> inputs;
    for (const Step::Operand& input : step.operands) inputs.push_back(&input.place.desc);
    std::vector<OutputQuery> outputs;
    for (size_t i = 0; i < targets.size(); ++i) {
      outputs.push_back({targets[i] ? &targets[i]->desc : nullptr, wanted[i]});
    }
    // Runs do not scan for NaN, so each kernel must be as exact as the options ask on any values.
    Query query{.op = op,
                .inputs = inputs,
                .outputs = outputs,
                .settings = settings,
                .relaxed_nan = !options_.exact_nan,
                .non_finite = true,
                .in_program = true};
    step.plan = find_plan(query);
    std::vector<Buffer> evaluated;
    query.hazard = hazard_in_constants(step, evaluated);
    if (query.hazard != Hazard::none) step.plan = find_plan(query);
    for (size_t i = 0; i < inputs.size(); ++i) {
      const bool minds = step.plan->kernel.inputs[i].avoids != Hazard::none;
      step.is_guarded = step.is_guarded || (minds && !step.operands[i].constant);
    }
    police_fallback(*step.plan, settings);

    for (size_t i = 0; i < inputs.size(); ++i) step.inputs.push_back(kernel_input(step, i));
    for (size_t i = 0; i < targets.size(); ++i) add_output(step, i, targets[i]);
    const auto scratch_bytes = static_cast<int64_t>(step.plan->kernel.scratch_bytes);
    step.scratch = add_temporary(program_, {{scratch_bytes}, DType::u8});
    return program_.steps.emplace_back(std::move(step));
  }

  Place fresh(Step& step, const Desc& desc) {
    const Place place = add_temporary(program_, desc);
    if (desc.is_padded()) step.padded.push_back(place);
    return place;
  }

  Place constant_input(const Plan& plan, size_t i, Constant& constant) {
    const KernelInput& input = plan.kernel.inputs[i];
    const size_t bytes = input.packing ? input.packing->bytes : input.desc.span_bytes();
    if (!input.packing && !plan.input_conversions[i])
      return add_fixed(constant.plain(), bytes, input.desc);
    const auto convert = [&](const void* data) { return prepare_input(plan, i, data); };
    return add_fixed(constant.form(form_of(input), convert), bytes, input.desc);
  }

  Place kernel_input(Step& step, size_t i) {
    const Plan& plan = *step.plan;
    const KernelInput& input = plan.kernel.inputs[i];
    const Step::Operand& source = step.operands[i];
    if (source.constant) return constant_input(plan, i, *source.constant);
    Place place = source.place;
    if (!place.desc) return place;

    if (const Conversion& conversion = plan.input_conversions[i]) {
      auto& known = conversions_[place.region];
      auto entry = std::ranges::find_if(known, [&](const auto& pair) {
        return pair.first == place && pair.second.desc == input.desc;
      });
      if (entry == known.end()) {
        entry = known.insert(known.end(), {place, fresh(step, input.desc)});
        step.before.push_back({conversion, place, entry->second});
        step.bytes_reordered += element_bytes(place.desc);
      }
      place = entry->second;
    }
    if (!input.packing) return place;
    const Place packed = fresh(step, {{static_cast<int64_t>(input.packing->bytes)}, DType::u8});
    step.before.push_back({input.packing->pack, place, packed});
    step.bytes_reordered += element_bytes(place.desc);
    return packed;
  }

  void add_output(Step& step, size_t i, const std::optional<Place>& target) {
    const Plan& plan = *step.plan;
    const KernelOutput& output = plan.kernel.outputs[i];
    const Conversion& conversion = plan.output_conversions[i];
    Place written;
    if (target && !conversion)
      written = *target;
    else if (!output.skipped)
      written = fresh(step, output.desc);
    step.outputs.push_back(written);
    step.results.push_back(written);
    if (!conversion) return;

    const Place converted = target ? *target : fresh(step, plan.call.outputs[i]);
    step.after.push_back({conversion, written, converted});
    step.bytes_reordered += element_bytes(written.desc);
    // Other readers are better served by the kernel's own layout than by a slice of a larger array.
    if (!target || written.desc.dtype != converted.desc.dtype) step.results.back() = converted;
  }

  const Graph& graph_;
  const CompileOptions& options_;
  const LayoutChoice layouts_;
  const Entrances entrances_;
  const ActiveSettings settings_ = active_settings();
  const ThreadGuard threads_{settings_.threads};
  Program program_;
  Placement placement_;
  /// Where each value can be read, and per region the converted copies of what it holds.
  std::unordered_map<const Value*, Place> homes_;
  std::unordered_map<size_t, std::vector<std::pair<Place, Place>>> conversions_;
};

}  // namespace

Program lower(const Graph& graph, const CompileOptions& options) {
  const tuning::InProgram in_program(constant_bytes(graph));
  return Lowering(graph, options).run();
}

}  // namespace tenon
