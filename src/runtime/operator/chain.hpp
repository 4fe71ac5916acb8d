#pragma once

#include "runtime/operator/op.hpp"

namespace tenon {

/// Operators of which each takes the result of the one before as its first input, run as one kernel
/// so that those results stay in cache. Only the compiler makes it, and only if a backend takes it.
///
/// Its inputs are the first stage's x, and then the other inputs of each stage that are present.
class Chain final : public Op {
 public:
  static constexpr OpNames chain_names{"chain", "x...", "y"};
  /// The rows of a sliding stage's result that each thread needs, to make up for computing those on
  /// its borders twice.
  static constexpr int64_t fewest_rows = 7;

  struct Stage {
    OpPointer op;
    /// For each of its inputs after the first, the position among the chain's; 0 if it is absent.
    std::vector<size_t> operands;
  };

  /// The descriptions that one stage sees.
  struct StageDescs {
    Descs inputs;
    Desc output;
  };

  explicit Chain(std::vector<Stage> stages = {}) : stages_(std::move(stages)) {}
  /// Null if `op` is of another kind.
  static const Chain* from(const Op& op);

  const std::vector<Stage>& stages() const { return stages_; }
  std::vector<StageDescs> describe(DescSpan inputs) const;

  const OpNames& names() const override { return chain_names; }
  OpTraits traits() const override {
    return {.layouts = OpTraits::Layouts::image, .is_internal = true};
  }
  std::shared_ptr<Op> clone() const override;
  Descs infer(DescSpan inputs) const override;
  void reference(Inputs inputs, Outputs outputs) const override;
  Rounding rounding(Inputs inputs) const override;
  double flops(DescSpan inputs, DescSpan outputs) const override;
  void sign(Signature& signature) const override;
  std::vector<Attribute> attributes() const override;

 private:
  void list_fields(Field* /*fields*/) const override {}
  /// Runs the stages' references into `result`, and gives what they may lose together.
  Rounding evaluate(Inputs inputs, std::vector<double>& result) const;

  std::vector<Stage> stages_;
};

}  // namespace tenon
