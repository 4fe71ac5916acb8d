#include "runtime/dispatch/execute.hpp"

#include <algorithm>

#include "core/array.hpp"
#include "core/copy.hpp"
#include "core/denormals.hpp"
#include "core/parallel.hpp"
#include "runtime/dispatch/finite.hpp"
#include "runtime/dispatch/hazards.hpp"
#include "runtime/observe/check.hpp"
#include "runtime/observe/observers.hpp"

namespace tenon {
namespace {

/// One call, from its arrays to its results. All that can be refused comes before the first write.
class Execution {
 public:
  Execution(const Op& op, ArraySpan inputs, std::span<const Output> outputs, bool training)
      : op_(op),
        arrays_(inputs),
        requests_(outputs),
        training_(training),
        input_count_(std::max(inputs.size(), op.names().inputs.size())),
        inputs_(input_count_),
        given_(outputs.size()) {
    for (size_t i = 0; i < input_count_; ++i) {
      inputs_.append_from(
          [&] { return i < inputs.size() ? readable_elements(inputs[i]) : Elements{}; });
    }
    for (const Output& output : outputs)
      given_.append_from([&] { return elements_of(output.array); });
  }

  Arrays run() {
    const bool timed = is_observed();
    if (timed) facts_.start_seconds = steady_seconds();
    Arrays results;
    {
      const ThreadGuard threads(settings_.threads);
      find_suited_plan();
      try {
        police_fallback(*plan_, settings_);
        results = run_plan();
      } catch (...) {
        rethrow_within(op_.name());
      }
    }
    if (timed) facts_.seconds = steady_seconds() - facts_.start_seconds;
    report_call(std::move(plan_), facts_, current_label(), settings_.log, arrays_, results);
    return results;
  }

 private:
  Request request(size_t i) const {
    return i < requests_.size() ? requests_[i].request : Request::write;
  }

  void find(bool non_finite, Hazard hazard) {
    InlineVector<const Desc*> inputs(input_count_);
    for (const Elements& input : inputs_) inputs.push_back(&input.desc);
    InlineVector<OutputQuery> outputs(given_.size());
    for (size_t i = 0; i < given_.size(); ++i) {
      outputs.push_back({given_[i].desc ? &given_[i].desc : nullptr, request(i) != Request::skip});
    }
    plan_ = find_plan({.op = op_,
                       .inputs = inputs,
                       .outputs = outputs,
                       .settings = settings_,
                       .training = training_,
                       .non_finite = non_finite,
                       .hazard = hazard},
                      &facts_.cache_hit);
  }

  /// The usual plan, unless the values of the inputs do not suit its kernel.
  void find_suited_plan() {
    find(false, Hazard::none);
    Hazard hazard = Hazard::none;
    for (size_t i = 0; i < input_count_ && hazard == Hazard::none; ++i) {
      if (!meets_hazard(i)) continue;
      if (!is_finite(i)) return find(true, Hazard::none);
      hazard = plan_->kernel.inputs[i].avoids;
      find(false, hazard);
    }
    for (size_t i = 0; i < input_count_; ++i) {
      const KernelInput& input = plan_->kernel.inputs[i];
      const bool is_scanned = hazard == Hazard::none && needs_scan(input.avoids);
      if (input.needs_finite && inputs_[i].desc && !is_scanned && !is_finite(i))
        return find(true, hazard);
    }
  }

  bool meets_hazard(size_t i) const {
    const Hazard hazard = plan_->kernel.inputs[i].avoids;
    const auto scan = [&] { return has_hazard(hazard, inputs_[i].desc, inputs_[i].data); };
    return hazard != Hazard::none && ask(i, hazard, scan);
  }

  bool is_finite(size_t i) const {
    return ask(i, Hazard::none, [&] { return all_finite(inputs_[i].desc, inputs_[i].data); });
  }

  /// A weight is scanned once per version, like its packing. So is a large array, which in
  /// training meets several kernels, but not each of the countless slices of a data set.
  /// Without a hazard, the question is whether it is finite.
  bool ask(size_t i, Hazard hazard, FunctionRef<bool()> scan) const {
    constexpr int64_t large = 65536;
    const View& view = inside(arrays_[i]).view;
    if (!plan_->weight_forms[i] && (inputs_[i].desc.size() < large || view.offset != 0))
      return scan();
    const auto question = static_cast<uint8_t>(hazard);
    Storage& storage = storage_of(arrays_[i]);
    if (const std::optional<bool> known = storage.find_answer(view, question)) return *known;
    const bool answer = scan();
    storage.remember_answer(view, question, answer);
    return answer;
  }

  /// The input as the kernel wants it; null if that is as it lies.
  Buffer converted_input(size_t i) {
    const Form& form = plan_->weight_forms[i];
    if (!form && !plan_->input_conversions[i]) return nullptr;
    Storage& storage = storage_of(arrays_[i]);
    const View& view = inside(arrays_[i]).view;
    if (form) {
      if (Buffer packed = storage.find_packed(view, form)) return packed;
    }
    Buffer buffer = prepare_input(*plan_, i, inputs_[i].data);
    facts_.bytes_reordered += inputs_[i].desc.size() * size_of(inputs_[i].desc.dtype);
    if (form) storage.remember_packed(view, form, buffer);
    return buffer;
  }

  /// Whether the kernel may write straight into the array that the caller gave.
  bool writes_directly(size_t i, const InlineVector<Buffer>& converted) const {
    if (i >= given_.size() || !given_[i].desc) return false;
    if (request(i) != Request::write || plan_->output_conversions[i]) return false;
    const std::vector<size_t>& in_place = plan_->kernel.outputs[i].in_place;
    for (size_t k = 0; k < input_count_; ++k) {
      if (converted[k] || !overlap(given_[i], inputs_[k])) continue;
      const bool is_same = given_[i].data == inputs_[k].data && given_[i].desc == inputs_[k].desc;
      if (!is_same || std::ranges::find(in_place, k) == in_place.end()) return false;
    }
    for (size_t k = 0; k < given_.size(); ++k) {
      if (k != i && overlap(given_[i], given_[k])) return false;
    }
    return true;
  }

  Arrays run_plan() {
    const Plan& plan = *plan_;
    const Kernel& kernel = plan.kernel;
    const size_t output_count = kernel.outputs.size();

    InlineVector<Buffer> converted(input_count_);
    InlineVector<const void*> sources(input_count_);
    for (size_t i = 0; i < input_count_; ++i) {
      const Buffer& buffer = converted.push_back(converted_input(i));
      sources.push_back(buffer ? buffer.get() : inputs_[i].data);
    }

    Arrays results(output_count);
    InlineVector<Buffer> detours(output_count);
    InlineVector<void*> destinations(output_count);
    for (size_t i = 0; i < output_count; ++i) {
      const KernelOutput& output = kernel.outputs[i];
      Buffer& detour = detours.push_back(nullptr);
      if (i < requests_.size()) results[i] = requests_[i].array;
      if (output.skipped) {
        destinations.push_back(nullptr);
      } else if (writes_directly(i, converted)) {
        destinations.push_back(given_[i].data);
      } else {
        detour = allocate_for(output.desc);
        destinations.push_back(detour.get());
        if (results[i].defined() || request(i) == Request::skip) continue;
        results[i] = plan.output_conversions[i] ? allocate(plan.call.outputs[i])
                                                : adopt(output.desc, std::move(detour));
      }
    }

    const std::unique_ptr<Check> check = start_check();
    run_kernel(sources.data(), destinations.data());
    for (size_t i = 0; i < given_.size(); ++i) {
      if (given_[i].desc && request(i) != Request::skip) storage_of(results[i]).touch();
    }
    if (check) check->compare(destinations.data());
    for (size_t i = 0; i < output_count; ++i) {
      if (detours[i] && request(i) != Request::skip) deliver(i, detours[i].get(), results[i]);
    }
    return results;
  }

  std::unique_ptr<Check> start_check() const {
    if (!settings_.check || plan_->backend == Backend::reference) return nullptr;
    std::vector<const void*> originals;
    for (const Elements& input : inputs_) originals.push_back(input.data);
    return std::make_unique<Check>(*plan_, originals.data());
  }

  void run_kernel(const void* const* sources, void* const* destinations) const {
    const Kernel& kernel = plan_->kernel;
    alignas(buffer_alignment) std::byte small[8192];
    const Buffer large =
        kernel.scratch_bytes > sizeof(small) ? allocate_buffer(kernel.scratch_bytes) : nullptr;
    const DenormalGuard denormals(settings_.flush_denormals);
    kernel.run({sources, destinations, large ? large.get() : small});
  }

  /// Moves what the kernel wrote elsewhere into the result.
  void deliver(size_t i, const void* written, const NDArray& result) {
    const Desc& from = plan_->kernel.outputs[i].desc;
    const Conversion& conversion = plan_->output_conversions[i];
    const Elements to = elements_of(result);
    if (conversion) facts_.bytes_reordered += from.size() * size_of(from.dtype);
    if (request(i) == Request::add)
      add_elements(from, written, to.desc, to.data);
    else if (conversion)
      conversion(written, to.data);
    else
      copy_elements(from, written, to.desc, to.data);
  }

  const Op& op_;
  ArraySpan arrays_;
  std::span<const Output> requests_;
  bool training_;
  size_t input_count_;
  InlineVector<Elements, 6> inputs_;
  InlineVector<Elements, 3> given_;
  ActiveSettings settings_ = active_settings();
  PlanPointer plan_;
  CallFacts facts_;
};

}  // namespace

bool overlap(const Elements& a, const Elements& b) {
  if (a.data == nullptr || b.data == nullptr) return false;
  const auto a_first = reinterpret_cast<uintptr_t>(a.data);
  const auto b_first = reinterpret_cast<uintptr_t>(b.data);
  return a_first < b_first + b.desc.span_bytes() && b_first < a_first + a.desc.span_bytes();
}

Buffer prepare_input(const Plan& plan, size_t index, const void* data) {
  const KernelInput& input = plan.kernel.inputs[index];
  Buffer converted;
  if (const Conversion& conversion = plan.input_conversions[index]) {
    const bool is_kept = !input.packing && plan.weight_forms[index];
    converted = allocate_for(input.desc, is_kept ? Purpose::packed_weight : Purpose::elements);
    conversion(data, converted.get());
    data = converted.get();
  }
  if (!input.packing) return converted;
  Buffer packed = allocate_buffer(input.packing->bytes, Purpose::packed_weight);
  input.packing->pack(data, packed.get());
  return packed;
}

Arrays execute(const Op& op, ArraySpan inputs, std::span<const Output> outputs, bool training) {
  return Execution(op, inputs, outputs, training).run();
}

}  // namespace tenon
