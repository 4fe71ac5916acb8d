#pragma once

#include <deque>

#include "compile/bind/binding.hpp"

namespace tenon {

/// A plan, with the numbers of its descriptions and forms.
struct BoundPlan {
  using Id = Outline::Id;

  struct Input {
    Id desc;
    Id form;  ///< 0 for a constant that is read as it lies.
    size_t bytes;
    bool converts;
    bool packs;
    bool avoids;
  };

  struct Output {
    Id written;
    Id converted;  ///< 0 unless it is converted.
    bool is_skipped;
  };

  std::vector<Id> key;
  Id number;
  const Plan* plan;
  std::vector<Input> inputs;
  std::vector<Output> outputs;
};

/// What a step asks of a kernel.
struct StepQuery {
  /// Among the outline's calls; one more than the last for a copy.
  Outline::Id call;
  std::span<const Place> operands;
  /// Per output: where it should go, or region 0; and whether it is used.
  std::span<const Place> targets;
  std::span<const bool> wanted;
};

/// Finds the kernels of one program, each once however many layers are alike, and their weights.
class Kernels {
 public:
  using Id = Outline::Id;

  Kernels(Binding& binding, const ActiveSettings& settings);

  Id copy_call() const { return static_cast<Id>(outline_.calls.size()); }
  /// One of the outline's operators, with the present sizes in its attributes.
  const Op& op_of(Id call);
  const BoundPlan& find(const StepQuery& query);

  /// The address of a constant as it lies, or as an input of a plan.
  std::byte* plain(Id constant) { return in_form(constant, 0, nullptr, 0); }
  std::byte* prepared(Id constant, const BoundPlan& bound, size_t input) {
    return in_form(constant, bound.inputs[input].form, bound.plan, input);
  }

  /// Of the plans that no one else holds.
  size_t own_bytes() const { return own_bytes_; }

 private:
  const BoundPlan& find(const StepQuery& query, bool is_open, Hazard hazard);
  bool trains(const Op& op, const StepQuery& query) const;
  PlanPointer ask(const StepQuery& query, bool is_open, Hazard hazard);
  BoundPlan describe(PlanPointer plan, const StepQuery& query);
  Id number_of(const Form& form) const;
  std::byte* in_form(Id constant, Id form, const Plan* plan, size_t input);

  Binding& binding_;
  const Outline& outline_;
  ActiveSettings settings_;
  std::vector<OpPointer> ops_;
  std::deque<BoundPlan> plans_;
  std::vector<std::vector<const BoundPlan*>> by_call_;
  std::vector<Id> key_;
  /// Constants that were read to look for hazards, so that packing need not read them again.
  std::vector<Buffer> evaluated_;
  size_t own_bytes_ = 0;
};

}  // namespace tenon
