#include "runtime/dispatch/selection.hpp"

#include <algorithm>
#include <optional>
#include <tuple>

#include "core/elements.hpp"
#include "runtime/dispatch/exit_watch.hpp"
#include "runtime/dispatch/hazards.hpp"
#include "runtime/dispatch/reference.hpp"
#include "runtime/dispatch/registry.hpp"
#include "runtime/operator/copy_op.hpp"

namespace tenon {
namespace {

enum class Turn : uint8_t { preferred, quick_to_prepare, onednn, last };

/// One question to one backend.
struct Attempt {
  /// The backend that was asked for comes first. Then the call as it is comes before its f32 form.
  auto order() const { return std::tuple(!is_asked_for, as_f32, turn); }

  const Offer* offer;
  bool is_asked_for;
  bool as_f32;
  Turn turn;
};

bool has_half(const Call& call) {
  const auto half = [](const Desc& desc) { return desc && is_half(desc.dtype); };
  return std::ranges::any_of(call.inputs, half) || std::ranges::any_of(call.outputs, half);
}

Call as_f32(Call call) {
  for (Descs* descs : {&call.inputs, &call.outputs}) {
    for (Desc& desc : *descs) {
      if (!desc || !is_half(desc.dtype)) continue;
      desc.dtype = DType::f32;
      if (!desc.layout.is_blocked()) desc.layout = desc.dense_layout();
    }
  }
  return call;
}

std::vector<Attempt> order_attempts(const std::vector<Offer>& offers, const Op& op,
                                    const Call& call) {
  // Copies are the conversions that an f32 form needs, so they have none themselves.
  const bool has_f32_form = has_half(call) && op.as<Copy>() == nullptr;
  std::vector<Attempt> attempts;
  for (const Offer& offer : offers) {
    const auto turn = [&](const Call& form) {
      if (offer.goes_first != nullptr && offer.goes_first(op, form)) return Turn::preferred;
      if (offer.backend == Backend::onednn) return Turn::onednn;
      const bool spares_onednn = call.open_sizes && Registry::instance().suits_open_sizes(op, form);
      return spares_onednn ? Turn::quick_to_prepare : Turn::last;
    };
    const bool is_asked_for = offer.backend == call.settings.backend;
    attempts.push_back({&offer, is_asked_for, false, turn(call)});
    if (has_f32_form) attempts.push_back({&offer, is_asked_for, true, turn(as_f32(call))});
  }
  std::ranges::stable_sort(attempts, {}, &Attempt::order);
  return attempts;
}

Kernel prepare(const Attempt& attempt, const Op& op, const Call& call, bool non_finite) {
  std::optional<ExitWatch> watch;
  if (attempt.offer->backend == Backend::onednn) {
    decline_unless(!is_onednn_gone(), "has shut down, since the process is ending");
    watch.emplace();
  }
  Kernel kernel = attempt.offer->prepare(op, attempt.as_f32 ? as_f32(call) : call);
  decline_unless(
      !non_finite || !std::ranges::any_of(kernel.inputs, &KernelInput::needs_finite), kernel.name,
      call.in_program ? " needs finite inputs, and a compiled function does not scan for them"
                      : " is not exact for NaN and infinity");
  if (call.hazard != Hazard::none) {
    decline_unless(std::ranges::count(kernel.inputs, call.hazard, &KernelInput::avoids) == 0,
                   kernel.name, " ", reason_for(call.hazard));
  }
  if (attempt.as_f32) kernel.name += " in f32";
  return kernel;
}

/// Several offers, or a call and its f32 form, may be declined for one reason.
void note_refusal(Plan& plan, Backend backend, std::string reason) {
  const auto is_same = [&](const Refusal& known) {
    return known.backend == backend && known.reason == reason;
  };
  if (std::ranges::none_of(plan.refusals, is_same))
    plan.refusals.push_back({backend, std::move(reason)});
}

void note_if_missing(Plan& plan, const std::vector<Offer>& offers, Backend backend) {
  if (std::ranges::count(offers, backend, &Offer::backend) > 0) return;
  const bool left_out = backend == Backend::onednn && !Registry::instance().hooks.resize_own_cache;
  note_refusal(plan, backend,
               left_out ? "is not part of this build" : "has no kernel for this operator");
}

bool ask_backends(Plan& plan, bool non_finite) {
  const std::vector<Offer>& offers = Registry::instance().entry_of(*plan.op).offers;
  const Backend asked = plan.call.settings.backend;
  note_if_missing(plan, offers, asked == Backend::automatic ? Backend::onednn : asked);
  for (const Attempt& attempt : order_attempts(offers, *plan.op, plan.call)) {
    try {
      plan.kernel = prepare(attempt, *plan.op, plan.call, non_finite);
      plan.backend = attempt.offer->backend;
      return true;
    } catch (Declined& declined) {
      note_refusal(plan, attempt.offer->backend, std::move(declined.reason));
    }
  }
  if (asked != Backend::native) note_if_missing(plan, offers, Backend::native);
  return false;
}

}  // namespace

const Offer* preferred_offer(const Op& op, const Call& call) {
  const auto attempts = order_attempts(Registry::instance().entry_of(op).offers, op, call);
  const bool has_one = !attempts.empty() && attempts[0].turn == Turn::preferred;
  return has_one ? attempts[0].offer : nullptr;
}

void for_each_kernel(const Op& op, const Call& call, bool non_finite, Backend backend,
                     FunctionRef<bool(Kernel&&)> visit) {
  const std::vector<Offer>& offers = Registry::instance().entry_of(op).offers;
  for (const Attempt& attempt : order_attempts(offers, op, call)) {
    if (attempt.offer->backend != backend) continue;
    try {
      if (!visit(prepare(attempt, op, call, non_finite))) return;
    } catch (const Declined&) {
      continue;
    }
  }
}

void select_kernel(Plan& plan, bool non_finite) {
  const Call& call = plan.call;
  const auto is_empty = [](const Desc& desc) { return desc && desc.size() == 0; };
  if (std::ranges::all_of(call.outputs, is_empty)) {
    plan.kernel = call.as_given_kernel("nothing to compute");
    plan.kernel.run = [](const Buffers& /*buffers*/) {};
    return;
  }
  const bool has_empty =
      std::ranges::any_of(call.inputs, is_empty) || std::ranges::any_of(call.outputs, is_empty);
  if (!has_empty && call.settings.backend != Backend::reference) {
    if (ask_backends(plan, non_finite)) return;
    plan.fell_to_reference = true;
  }
  plan.kernel = reference_kernel(plan.op, call);
}

}  // namespace tenon
