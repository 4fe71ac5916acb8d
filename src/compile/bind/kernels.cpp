#include "compile/bind/kernels.hpp"

#include <algorithm>

#include "core/inline_vector.hpp"
#include "runtime/dispatch/execute.hpp"
#include "runtime/dispatch/hazards.hpp"
#include "runtime/observe/observers.hpp"
#include "runtime/operator/copy_op.hpp"

namespace tenon {

Kernels::Kernels(Binding& binding, const ActiveSettings& settings)
    : binding_(binding),
      outline_(binding.outline),
      settings_(settings),
      ops_(outline_.calls.size()),
      by_call_(outline_.calls.size() + 1) {}

const Op& Kernels::op_of(Id call) {
  const Outline::Call& known = outline_.calls[call];
  if (known.attributes.empty()) return *known.op;
  if (!ops_[call]) {
    InlineVector<int64_t, 16> values(known.attributes.size());
    for (const Id position : known.attributes) values.push_back(binding_.program.sizes[position]);
    const int64_t* next = values.data();
    ops_[call] = known.op->bound(next);
  }
  return *ops_[call];
}

const BoundPlan& Kernels::find(const StepQuery& query) {
  const Program& program = binding_.program;
  const auto varies = [&](const Place& place) { return program.regions[place.region].varies; };
  bool is_open =
      std::ranges::any_of(query.operands, varies) || std::ranges::any_of(query.targets, varies);
  if (query.call != copy_call()) {
    const Outline::Call& call = outline_.calls[query.call];
    is_open = (is_open || call.is_open) && !call.is_open_in_batch;
  }
  const BoundPlan& usual = find(query, is_open, Hazard::none);

  evaluated_.clear();
  for (size_t i = 0; i < query.operands.size(); ++i) {
    Constant* const constant =
        usual.inputs[i].avoids ? program.constant_at(query.operands[i]) : nullptr;
    if (constant == nullptr) continue;
    const Hazard hazard = usual.plan->kernel.inputs[i].avoids;
    const auto scan = [&] {
      return has_hazard(hazard, constant->desc(), evaluated_.emplace_back(constant->plain()).get());
    };
    if (constant->answer(reason_for(hazard), scan)) return find(query, is_open, hazard);
  }
  return usual;
}

const BoundPlan& Kernels::find(const StepQuery& query, bool is_open, Hazard hazard) {
  key_.assign(1, static_cast<Id>(hazard) << 1 | Id{is_open});
  for (const Place& operand : query.operands)
    key_.push_back(operand.desc << 1 | Id{binding_.program.constant_at(operand) != nullptr});
  for (size_t i = 0; i < query.targets.size(); ++i)
    key_.push_back(query.targets[i].desc << 1 | Id{query.wanted[i]});
  std::vector<const BoundPlan*>& known = by_call_[query.call];
  for (const BoundPlan* bound : known) {
    if (bound->key == key_) return *bound;
  }
  return *known.emplace_back(&plans_.emplace_back(describe(ask(query, is_open, hazard), query)));
}

/// A frozen weight stays packed, though gradients pass through its layer.
bool Kernels::trains(const Op& op, const StepQuery& query) const {
  if (!outline_.training) return false;
  const NameList weights = op.traits().weights;
  if (weights.size() == 0) return outline_.training->has_gradients;
  return binding_.program.constant_at(query.operands[op.names().inputs.find(weights[0])]) ==
         nullptr;
}

PlanPointer Kernels::ask(const StepQuery& query, bool is_open, Hazard hazard) {
  InlineVector<const Desc*, 16> inputs(query.operands.size());
  for (const Place& operand : query.operands) inputs.push_back(&binding_.desc(operand.desc));
  InlineVector<OutputQuery> outputs(query.targets.size());
  for (size_t i = 0; i < query.targets.size(); ++i) {
    const Place& target = query.targets[i];
    outputs.push_back(
        {target.region != 0 ? &binding_.desc(target.desc) : nullptr, query.wanted[i]});
  }
  const bool copies = query.call == copy_call();
  const OpOf<Copy> copy({copies ? inputs[0]->dtype : DType::f32});
  ActiveSettings settings = copies ? settings_ : outline_.calls[query.call].settings;
  settings.threads = settings_.threads;
  // Runs do not scan for NaN, so each kernel must be as exact as the options ask on any values.
  const Op& op = copies ? copy : op_of(query.call);
  PlanPointer plan = find_plan({.op = op,
                                .inputs = inputs,
                                .outputs = outputs,
                                .settings = settings,
                                .training = !copies && trains(op, query),
                                .relaxed_nan = !outline_.exact_nan,
                                .non_finite = true,
                                .in_program = true,
                                .open_sizes = is_open,
                                .hazard = hazard});
  police_fallback(*plan, settings);
  if (is_open && plan->backend != Backend::onednn) own_bytes_ += plan->bytes();
  return plan;
}

BoundPlan Kernels::describe(PlanPointer plan, const StepQuery& query) {
  Program& program = binding_.program;
  BoundPlan bound{key_, static_cast<Id>(program.plans.size()), plan.get()};
  bound.inputs.reserve(query.operands.size());
  for (size_t i = 0; i < query.operands.size(); ++i) {
    const KernelInput& input = plan->kernel.inputs[i];
    const bool converts = static_cast<bool>(plan->input_conversions[i]);
    const Id desc = converts ? binding_.intern(input.desc) : query.operands[i].desc;
    Id form = 0;
    if ((converts || input.packing) && program.constant_at(query.operands[i]) != nullptr) {
      const Form& remembered = plan->weight_forms[i];
      form = remembered ? number_of(remembered) : number_of(form_of(input));
    }
    bound.inputs.push_back(
        {desc, form, input.packing ? input.packing->bytes : binding_.measures(desc).span_bytes,
         converts, input.packing != nullptr, input.avoids != Hazard::none});
  }
  for (size_t i = 0; i < query.targets.size(); ++i) {
    const KernelOutput& output = plan->kernel.outputs[i];
    bound.outputs.push_back(
        {binding_.intern(output.desc),
         plan->output_conversions[i] ? binding_.intern(plan->call.outputs[i]) : 0, output.skipped});
  }
  program.plans.push_back(std::move(plan));
  return bound;
}

Kernels::Id Kernels::number_of(const Form& form) const {
  const Lock lock(Guarded::storage, &outline_);
  return outline_.forms.try_emplace(form, outline_.forms.size() + 1).first->second;
}

std::byte* Kernels::in_form(Id constant, Id form, const Plan* plan, size_t input) {
  std::vector<std::pair<Id, Buffer>>& forms = outline_.packed[constant];
  {
    const Lock lock(Guarded::storage, &outline_);
    for (const auto& [known, buffer] : forms) {
      if (known == form) return buffer.get();
    }
  }
  // Threads that come here at once get the same buffer.
  Constant& source = *outline_.constants[constant];
  const auto convert = [&](const void* data) { return prepare_input(*plan, input, data); };
  const Buffer buffer =
      form == 0 ? source.plain() : source.form(form_of(plan->kernel.inputs[input]), convert);
  const Lock lock(Guarded::storage, &outline_);
  return forms.emplace_back(form, buffer).second.get();
}

}  // namespace tenon
