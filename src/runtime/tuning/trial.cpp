#include "runtime/tuning/trial.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "core/array.hpp"
#include "core/copy.hpp"
#include "core/denormals.hpp"
#include "core/elements.hpp"
#include "core/parallel.hpp"
#include "core/platform/machine.hpp"
#include "core/random_bits.hpp"
#include "runtime/dispatch/execute.hpp"
#include "runtime/dispatch/finite.hpp"
#include "runtime/observe/observers.hpp"

namespace tenon::tuning {
namespace {

thread_local std::optional<size_t> program_weight_bytes;

constexpr size_t line_bytes = 64;

/// Reading more than this makes nothing colder.
size_t bytes_that_empty_the_caches() {
  return std::clamp<int64_t>(2 * cache_sizes().last, int64_t{32} << 20, int64_t{256} << 20);
}

/// Brings memory into the caches of the threads that would share it, as its reader or its writer.
void touch(const Buffer& buffer, size_t bytes, bool writes) {
  if (!buffer) return;
  volatile std::byte* const data = buffer.get();
  const auto lines = static_cast<int64_t>(bytes / line_bytes);
  parallel_for(lines, grain_for(line_bytes / sizeof(float)), [&](int64_t begin, int64_t end) {
    for (int64_t line = begin; line < end; ++line) {
      const std::byte value = data[line * line_bytes];
      if (writes) data[line * line_bytes] = value;
    }
  });
}

/// Varied elements. Vectors are positive, since variances and scales are among them.
Buffer made_up(const Desc& desc, uint64_t seed) {
  if (!desc) return nullptr;
  const Desc filled = desc.is_padded() ? Desc(desc.shape, desc.dtype) : desc;
  const bool is_positive = desc.rank() <= 1 || desc.dtype == DType::u8;
  const double scale = is_floating(desc.dtype) || size_of(desc.dtype) > 1 ? 1 : 127;
  Buffer buffer = allocate_buffer(filled.span_bytes());
  with_element_type(desc.dtype, [&]<class T>() {
    auto* const elements = reinterpret_cast<T*>(buffer.get());
    parallel_for(filled.span(), grain_for(8), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const double unit = unit_interval(random_bits(seed, i));
        elements[i] = convert<T>(scale * (is_positive ? 0.25 + 0.75 * unit : 2 * unit - 1));
      }
    });
  });
  if (!desc.is_padded()) return buffer;
  Buffer padded = allocate_for(desc);
  copy_elements(filled, buffer.get(), desc, padded.get());
  return padded;
}

}  // namespace

InProgram::InProgram(size_t weight_bytes)
    : previous_(std::exchange(program_weight_bytes, weight_bytes)) {}

InProgram::~InProgram() { program_weight_bytes = previous_; }

Trial::Trial(const Plan& standard)
    : call_(standard.call),
      in_program_(program_weight_bytes.has_value()),
      weights_change_(call_.training ||
                      standard.op->name().find("backward") != std::string_view::npos) {
  // Outside a program, whatever the process holds is taken to be used between two such calls.
  const size_t all_bytes = program_weight_bytes.value_or(memory_stats().live_bytes);
  size_t own_bytes = 0;
  for (size_t i = 0; i < call_.inputs.size(); ++i) {
    const KernelInput& input = standard.kernel.inputs[i];
    inputs_.push_back(made_up(call_.inputs[i], i + 1));
    is_weight_.push_back(inputs_[i] && (input.is_weight || input.packing));
    if (is_weight_[i]) own_bytes += call_.inputs[i].span_bytes();
  }
  for (const Desc& output : call_.outputs) outputs_.push_back(allocate_for(output));
  if (own_bytes > 0 && all_bytes > own_bytes) {
    other_weight_bytes_ = std::min(all_bytes - own_bytes, bytes_that_empty_the_caches());
    other_weights_ = allocate_buffer(other_weight_bytes_);
    // Pages that were never written are all one page.
    std::memset(other_weights_.get(), 1, other_weight_bytes_);
  }
  expected_ = results_of(enter(standard));
}

bool Trial::is_packed_once(const Plan& plan, size_t input) const {
  return !weights_change_ && plan.weight_forms[input];
}

Trial::Entrant Trial::enter(Plan plan) {
  Entrant entrant{std::move(plan)};
  const Kernel& kernel = entrant.plan.kernel;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    Buffer& form = entrant.inputs.emplace_back();
    if (!is_packed_once(entrant.plan, i)) continue;
    std::weak_ptr<std::byte>& shared = packed_[{i, entrant.plan.weight_forms[i]}];
    form = shared.lock();
    if (!form) shared = form = prepare_input(entrant.plan, i, inputs_[i].get());
  }
  for (size_t i = 0; i < outputs_.size(); ++i) {
    const KernelOutput& output = kernel.outputs[i];
    const bool differs = output.desc != call_.outputs[i];
    entrant.outputs.push_back(output.skipped ? nullptr
                              : differs      ? allocate_for(output.desc)
                                             : outputs_[i]);
    entrant.deliveries.push_back(
        differs && call_.wanted[i] ? plan_conversion(output.desc, call_.outputs[i], call_.settings)
                                   : Conversion());
  }
  entrant.scratch = allocate_buffer(std::max(kernel.scratch_bytes, line_bytes));
  return entrant;
}

std::optional<size_t> Trial::overwritten_input(const Entrant& entrant) const {
  const Plan& plan = entrant.plan;
  const KernelOutput& output = plan.kernel.outputs[0];
  if (!in_program_ || call_.given[0] || output.skipped) return std::nullopt;
  for (const size_t i : output.in_place) {
    if (call_.inputs[i] == output.desc && plan.kernel.inputs[i].desc == output.desc &&
        !plan.kernel.inputs[i].packing)
      return i;
  }
  return std::nullopt;
}

void Trial::set_caches(const Entrant& entrant) const {
  const Kernel& kernel = entrant.plan.kernel;
  // The other entrants have pushed these weights out, as a model this small may not do.
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (!inputs_[i]) continue;
    const KernelInput& input = kernel.inputs[i];
    if (entrant.inputs[i])
      touch(entrant.inputs[i], input.packing ? input.packing->bytes : input.desc.span_bytes(),
            false);
    else if (is_weight_[i])
      touch(inputs_[i], call_.inputs[i].span_bytes(), false);
  }
  touch(other_weights_, other_weight_bytes_, false);

  // Working memory is used again and again, and the call before has just written the inputs.
  touch(entrant.scratch, kernel.scratch_bytes, true);
  for (size_t i = 0; i < outputs_.size(); ++i)
    touch(entrant.outputs[i], kernel.outputs[i].desc.span_bytes(), true);
  const std::optional<size_t> overwritten = overwritten_input(entrant);
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const Desc& desc = call_.inputs[i];
    if (i == overwritten)
      copy_elements(desc, inputs_[i].get(), desc, entrant.outputs[0].get());
    else if (desc && !is_weight_[i] && !entrant.inputs[i])
      touch(inputs_[i], desc.span_bytes(), true);
  }
}

void Trial::run(const Entrant& entrant) const {
  const Plan& plan = entrant.plan;
  InlineVector<Buffer> converted(inputs_.size());
  InlineVector<const void*> sources(inputs_.size());
  const std::optional<size_t> overwritten = overwritten_input(entrant);
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const std::byte* source = entrant.inputs[i].get();
    if (source == nullptr && inputs_[i]) {
      source = i == overwritten ? entrant.outputs[0].get() : inputs_[i].get();
      if (plan.kernel.inputs[i].needs_finite) all_finite(call_.inputs[i], source);
      if (const Buffer& form = converted.push_back(prepare_input(plan, i, source)))
        source = form.get();
    }
    sources.push_back(source);
  }
  InlineVector<void*> destinations(outputs_.size());
  for (const Buffer& output : entrant.outputs) destinations.push_back(output.get());
  plan.kernel.run({sources.data(), destinations.data(), entrant.scratch.get()});
  for (size_t i = 0; i < outputs_.size(); ++i) {
    if (entrant.deliveries[i]) entrant.deliveries[i](destinations[i], outputs_[i].get());
  }
}

double Trial::time(const Entrant& entrant) const {
  const DenormalGuard denormals(call_.settings.flush_denormals);
  set_caches(entrant);
  const double start = steady_seconds();
  run(entrant);
  return steady_seconds() - start;
}

std::vector<float> Trial::results_of(const Entrant& entrant) const {
  // The entrant before must not answer for an element that this one leaves out.
  for (size_t i = 0; i < outputs_.size(); ++i)
    std::memset(outputs_[i].get(), 0, call_.outputs[i].span_bytes());
  time(entrant);
  std::vector<float> values;
  for (size_t i = 0; i < outputs_.size(); ++i) {
    if (!call_.wanted[i]) continue;
    const Desc& desc = call_.outputs[i];
    const size_t first = values.size();
    values.resize(first + desc.size());
    copy_elements(desc, outputs_[i].get(), Desc(desc.shape, DType::f32), values.data() + first);
  }
  return values;
}

bool Trial::agrees(const Entrant& entrant) const {
  float largest = 0;
  for (const float value : expected_) {
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  }
  // This is to catch a wrong kernel, and leaves ample room for the rounding of a right one.
  const auto half = [](const Desc& desc) { return desc && is_half(desc.dtype); };
  const float tolerance = largest * (std::ranges::any_of(call_.inputs, half) ? 0.05F : 0.001F);
  return std::ranges::equal(results_of(entrant), expected_, [&](float actual, float expected) {
    return actual == expected || std::abs(actual - expected) <= tolerance ||
           (std::isnan(actual) && std::isnan(expected));
  });
}

}  // namespace tenon::tuning
