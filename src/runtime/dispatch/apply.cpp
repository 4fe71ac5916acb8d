#include "runtime/dispatch/apply.hpp"

#include <algorithm>
#include <utility>

#include "core/errors.hpp"
#include "core/log.hpp"
#include "runtime/dispatch/execute.hpp"
#include "runtime/dispatch/precision.hpp"
#include "runtime/dispatch/recording.hpp"
#include "runtime/operator/copy_op.hpp"
#include "tenon/autograd.hpp"

namespace tenon {
namespace {

thread_local Tracer* tracer = nullptr;
thread_local bool records_gradients = true;

/// Checks a request, and turns `in_place` into the write that it stands for.
Output spelled_out(const Op& op, ArraySpan inputs, Output output) {
  try {
    if (output.request == Request::in_place) {
      if (!output.array.defined() && !inputs.empty()) output.array = inputs[0];
      output.request = Request::write;
    }
    require(output.request != Request::add || output.array.defined(),
            "the request 'add' needs an array to add to");
    if (!output.array.defined() || output.request == Request::skip) return output;
    if (tracer == nullptr || inside(output.array).read_only_reason != +folded_result)
      require_writable(output.array);
    return output;
  } catch (...) {
    rethrow_within(op.name());
  }
}

NDArray take_view(const Op& op, ArraySpan inputs, std::span<const Output> outputs) {
  Descs descs;
  for (const NDArray& input : inputs) {
    descs.push_back(input.defined() ? Desc(input.shape(), input.dtype()) : Desc());
  }
  const Desc desc = infer_outputs(op, descs)[0];
  require(outputs.size() <= 1, op.name(), ": has 1 output, but was given ", outputs.size());
  const Output output = outputs.empty() ? Output() : outputs[0];
  if (output.request == Request::skip) return output.array;

  const NoGrad no_grad;
  NDArray result;
  if (const std::optional<View> view = op.view(inside(inputs[0]).view)) {
    result = make_view(inputs[0], *view);
  } else {
    const NDArray copy = inputs[0].copy();
    result = make_view(copy, op.view(inside(copy).view).value_or(View{}));
    inside(result).read_only_reason =
        "no strides express this reshape, so it is a copy, and a write would miss the original";
  }
  if (!output.array.defined()) return result;
  require(output.array.shape() == desc.shape && output.array.dtype() == desc.dtype, op.name(),
          ": the output must be ", to_string(desc), ", but the given array is ",
          output.array.dtype(), output.array.shape());
  return apply(Copy{desc.dtype}, {result}, output);
}

/// A frozen weight stays packed, though gradients pass through its layer.
bool trains_weights(const Op& op, ArraySpan inputs) {
  const NameList weights = op.traits().weights;
  if (weights.size() == 0) return true;
  const size_t first = op.names().inputs.find(weights[0]);
  return first >= inputs.size() || inputs[first].requires_grad();
}

Arrays run_and_record(const Op& op, ArraySpan inputs, std::span<const Output> requests) {
  const auto is_tracked = [](const NDArray& array) {
    return array.defined() && array.requires_grad();
  };
  std::shared_ptr<GradientNode> node;
  if (std::ranges::any_of(inputs, is_tracked) && records_gradients) {
    node = begin_recording(op, inputs, requests);
  }
  Arrays results = op.is_view() ? Arrays{take_view(op, inputs, requests)}
                                : execute(op, inputs, requests, node && trains_weights(op, inputs));
  if (node) finish_recording(node, results, requests);
  return results;
}

Arrays run_at_precision(const Op& op, ArraySpan inputs, std::span<const Output> requests) {
  if (active_settings().precision == Precision::f32 || !can_lower_precision()) {
    return run_and_record(op, inputs, requests);
  }
  const NDArray given = requests.empty() ? NDArray() : requests[0].array;
  const Arrays cast = cast_for_mixed_precision(op, inputs, given);
  // Calls that a kernel or an observer makes are no part of the model.
  const Scope inner({.precision = Precision::f32});
  return run_and_record(op, cast, requests);
}

/// What the results of a call inherit, which is all behind its inputs unless it is recorded.
Cut cut_of(ArraySpan inputs, bool is_recorded) {
  Cut cut;
  for (const NDArray& input : inputs) {
    if (!input.defined()) continue;
    cut.join(is_recorded && !has_lost_its_origin(input) ? cut_on(input) : cut_behind(input));
  }
  return cut;
}

void pass_on(const Cut& cut, const Op& op, const Arrays& results,
             std::span<const Output> requests) {
  for (size_t i = 0; i < results.size(); ++i) {
    const Request request = i < requests.size() ? requests[i].request : Request::write;
    if (request == Request::skip || !carries_gradient(op, i, results[i])) continue;
    if (i < requests.size() && requests[i].array.defined())
      note_written_cut(results[i], cut, request == Request::add);
    else
      inside(results[i]).cut = cut;
  }
}

void warn_of_unassigned(const Op& op, ArraySpan inputs) {
  for (const NDArray& input : inputs) {
    const std::string* name = input.defined() ? nullptr : unassigned_name(input);
    if (name == nullptr) continue;
    const std::string warning = text(op.name(), " runs without its input '", *name,
                                     "': no array was stored under that name");
    warn_once(warning, warning);
  }
}

}  // namespace

TracerScope::TracerScope(Tracer* installed) : previous_(std::exchange(tracer, installed)) {}

TracerScope::~TracerScope() { tracer = previous_; }

Tracer* current_tracer() { return tracer; }

NoGrad::NoGrad() : was_recording_(std::exchange(records_gradients, false)) {}

NoGrad::~NoGrad() { records_gradients = was_recording_; }

Recording::Recording() : was_recording_(std::exchange(records_gradients, true)) {}

Recording::~Recording() { records_gradients = was_recording_; }

bool is_recording_gradients() { return records_gradients; }

bool may_need_gradient(const NDArray& array) {
  return records_gradients && (array.requires_grad() || (tracer != nullptr && cut_on(array)));
}

Arrays dispatch(const Op& op, ArraySpan inputs, std::span<const Output> outputs) {
  InlineVector<Output> requests(outputs.size());
  for (const Output& output : outputs) requests.push_back(spelled_out(op, inputs, output));
  const bool is_cut = !outputs.empty() && tracer == nullptr && must_be_cut(op, inputs, requests);
  const Cut cut = records_gradients ? cut_of(inputs, tracer == nullptr && !is_cut) : Cut();
  std::optional<NoGrad> unrecorded;
  if (is_cut) unrecorded.emplace();
  Arrays results = tracer != nullptr ? tracer->trace(op, inputs, requests)
                                     : run_at_precision(op, inputs, requests);
  if (cut || !outputs.empty()) pass_on(cut, op, results, requests);
  warn_of_unassigned(op, inputs);
  return results;
}

NDArray dispatch_one(const Op& op, ArraySpan inputs, const Output& output) {
  const bool is_default = !output.array.defined() && output.request == Request::write;
  return std::move(dispatch(op, inputs, {&output, is_default ? size_t{0} : size_t{1}})[0]);
}

}  // namespace tenon
