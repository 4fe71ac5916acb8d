#include "runtime/dispatch/plan.hpp"

#include "core/copy.hpp"
#include "core/parallel.hpp"
#include "core/platform/machine.hpp"
#include "runtime/dispatch/selection.hpp"
#include "runtime/operator/copy_op.hpp"

namespace tenon {
namespace {

void adopt_given_outputs(const Query& query, Call& call) {
  require(query.outputs.size() <= call.outputs.size(), "has ", call.outputs.size(),
          " outputs, but was given ", query.outputs.size());
  call.given.resize(call.outputs.size(), false);
  call.wanted.resize(call.outputs.size(), true);
  for (size_t i = 0; i < query.outputs.size(); ++i) {
    call.wanted[i] = query.outputs[i].wanted;
    const Desc* given = query.outputs[i].given;
    if (given == nullptr) continue;
    Desc& output = call.outputs[i];
    if (given->shape != output.shape || given->dtype != output.dtype) {
      fail("output '", query.op.names().outputs[i], "' must be ", output.dtype, output.shape,
           ", but the given array is ", given->dtype, given->shape);
    }
    output = *given;
    call.given[i] = true;
  }
}

/// A kernel's tables grow with its result, and could fill the memory before that fails to allocate.
void require_room_for_results(const Call& call) {
  static const uint64_t room = memory_bytes();
  for (size_t i = 0; i < call.outputs.size(); ++i) {
    const Desc& result = call.outputs[i];
    if (call.given[i] || !call.wanted[i]) continue;
    require<OutOfMemory>(static_cast<uint64_t>(result.size()) <= room / size_of(result.dtype),
                         "out of memory: the result ", result.dtype, result.shape,
                         " exceeds the machine's ", room, " bytes");
  }
}

}  // namespace

Form form_of(const KernelInput& input) {
  if (!input.packing) return Form::of<Desc>(input.desc);
  return Form::of<Packing>(input.desc, input.packing->bytes, input.packing->form);
}

void plan_conversions(Plan& plan) {
  Call& call = plan.call;
  const Kernel& kernel = plan.kernel;
  require<Error>(
      kernel.inputs.size() == call.inputs.size() && kernel.outputs.size() == call.outputs.size(),
      "kernel ", kernel.name, " does not describe every input and output");

  plan.input_conversions.resize(call.inputs.size());
  plan.weight_forms.resize(call.inputs.size());
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    const KernelInput& input = kernel.inputs[i];
    if (!call.inputs[i]) continue;
    const bool converts = input.desc != call.inputs[i];
    if (converts)
      plan.input_conversions[i] =
          plan_conversion(call.inputs[i], input.desc, call.settings, call.open_sizes);
    if (input.packing || (converts && input.is_weight)) plan.weight_forms[i] = form_of(input);
  }

  plan.output_conversions.resize(call.outputs.size());
  for (size_t i = 0; i < call.outputs.size(); ++i) {
    const KernelOutput& output = kernel.outputs[i];
    require<Error>(!output.skipped || !call.wanted[i], "kernel ", kernel.name, " skips an output");
    // Copy's attributes name the layout of its result; any other result stays as it is written.
    if (!call.given[i] && !plan.op->as<Copy>()) call.outputs[i].layout = output.desc.layout;
    if (call.wanted[i] && output.desc != call.outputs[i]) {
      plan.output_conversions[i] =
          plan_conversion(output.desc, call.outputs[i], call.settings, call.open_sizes);
    }
  }
}

void Conversion::operator()(const void* source, void* destination) const {
  run({&source, &destination, nullptr});
}

Conversion plan_conversion(const Desc& from, const Desc& to, const ActiveSettings& settings,
                           bool open_sizes) {
  const ThreadGuard threads(settings.threads);
  Plan plan{.op = make_op(Copy{to.dtype}), .call = {{from}, {to}, {true}, {true}, settings}};
  plan.call.open_sizes = open_sizes;
  select_kernel(plan, false);
  if (plan.backend != Backend::reference)
    return {std::move(plan.kernel.run), plan.kernel.held_bytes};
  return {[=](const Buffers& b) { copy_elements(from, b.inputs[0], to, b.outputs[0]); }};
}

size_t Plan::bytes() const {
  constexpr size_t per_array = 3 * sizeof(Desc) + sizeof(KernelInput) + sizeof(Conversion);
  size_t total = 2 * sizeof(Plan) + (call.inputs.size() + call.outputs.size()) * per_array;
  for (const Conversion& conversion : input_conversions) total += conversion.held_bytes;
  for (const Conversion& conversion : output_conversions) total += conversion.held_bytes;
  for (const Form& form : weight_forms) total += 2 * form.held_bytes();
  return total + kernel.held_bytes;
}

PlanPointer make_plan(const Query& query) { return make_plan(query, select_kernel); }

PlanPointer make_plan(const Query& query, void (*select)(Plan& plan, bool non_finite)) {
  auto plan = std::make_shared<Plan>();
  plan->op = query.op.clone();
  Call& call = plan->call;
  call.settings = query.settings;
  call.training = query.training;
  call.relaxed_nan = query.relaxed_nan;
  call.in_program = query.in_program;
  call.open_sizes = query.open_sizes;
  call.hazard = query.hazard;
  call.inputs.reserve(query.inputs.size());
  for (const Desc* input : query.inputs) call.inputs.push_back(*input);
  call.outputs = infer_outputs(query.op, call.inputs);
  try {
    adopt_given_outputs(query, call);
    require_room_for_results(call);
    const ThreadGuard threads(call.settings.threads);
    select(*plan, query.non_finite);
    plan_conversions(*plan);
  } catch (...) {
    rethrow_within(query.op.name());
  }
  return plan;
}

}  // namespace tenon
