#pragma once

#include "runtime/dispatch/kernel.hpp"
#include "runtime/operator/op.hpp"
#include "tenon/observe.hpp"

namespace tenon {

/// What the caller wants of one output.
struct OutputQuery {
  const Desc* given = nullptr;
  bool wanted = true;
};

/// All that decides a plan, and so all that its signature holds.
struct Query {
  const Op& op;
  std::span<const Desc* const> inputs;
  /// May be shorter than the operator's outputs.
  std::span<const OutputQuery> outputs = {};
  ActiveSettings settings = {};
  bool training = false;
  bool relaxed_nan = false;
  /// Passes over kernels that need finite inputs.
  bool non_finite = false;
  bool in_program = false;
  bool open_sizes = false;
  Hazard hazard = Hazard::none;
};

/// Copies elements from one layout and dtype to another.
struct Conversion {
  explicit operator bool() const { return static_cast<bool>(run); }
  void operator()(const void* source, void* destination) const;

  std::function<void(const Buffers&)> run;
  size_t held_bytes = 0;
};

/// The fastest way from `from` to `to`. Padding lanes of the destination must be zero already.
Conversion plan_conversion(const Desc& from, const Desc& to, const ActiveSettings& settings,
                           bool open_sizes = false);

/// Equal for two inputs of kernels only if the same array reaches both as the same bytes.
Form form_of(const KernelInput& input);

/// A kernel, with the conversions around it and the story of its choice.
struct Plan {
  OpPointer op;
  Call call;
  Kernel kernel;
  Backend backend = Backend::reference;
  std::vector<Refusal> refusals;
  /// One per input and output; empty where the kernel takes or writes the array as it is.
  std::vector<Conversion> input_conversions;
  std::vector<Conversion> output_conversions;
  /// Per input, the converted or packed form that is remembered, if one is.
  std::vector<Form> weight_forms;
  /// The reference runs although it was not asked for, on arrays that are not empty.
  bool fell_to_reference = false;
  /// Measurement chose the kernel in place of the default.
  bool tuned = false;

  size_t bytes() const;
};

using PlanPointer = std::shared_ptr<const Plan>;

/// Validates the call and asks the backends in turn, without the cache.
PlanPointer make_plan(const Query& query);

/// The cached plan, or a new one. Sets `hit` if it is given. With open sizes only oneDNN's are
/// kept, since a stream of plans that are quick to make would drive out those that are not.
PlanPointer find_plan(const Query& query, bool* hit = nullptr);

}  // namespace tenon
