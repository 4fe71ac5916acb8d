#pragma once

#include "ops/elementwise.hpp"

namespace tenon {

/// Elementwise operators on f32 and bool, run as one kernel so that all results but the last stay
/// in cache. Each is rounded as it would be alone. Only the compiler makes it.
class FusedElementwise final : public Op {
 public:
  static constexpr OpNames fused_names{"fused_elementwise", "x...", "y"};
  /// What its kernel takes. Inputs of one element count towards the first limit alone.
  static constexpr size_t most_inputs = 16;
  static constexpr size_t most_arrays = 8;
  static constexpr size_t most_broadcast_shapes = 3;
  static constexpr size_t most_terms = 32;

  struct Term {
    Elementwise op;
    /// Positions in the list of the inputs followed by the terms' results.
    std::vector<size_t> operands;
  };

  explicit FusedElementwise(std::vector<Term> terms = {}) : terms_(std::move(terms)) {}
  /// Null if `op` is of another kind.
  static const FusedElementwise* from(const Op& op);

  const std::vector<Term>& terms() const { return terms_; }
  /// The inputs, followed by the terms' results.
  Descs describe(DescSpan inputs) const;

  const OpNames& names() const override { return fused_names; }
  OpTraits traits() const override { return {.is_internal = true}; }
  std::shared_ptr<Op> clone() const override;
  Descs infer(DescSpan inputs) const override;
  void reference(Inputs inputs, Outputs outputs) const override;
  Rounding rounding(Inputs inputs) const override;
  void sign(Signature& signature) const override;
  std::vector<Attribute> attributes() const override;

 private:
  void list_fields(Field* /*fields*/) const override {}
  /// Writes the result to `y`. Without one, gives the most by which a kernel's may differ.
  double evaluate(Inputs inputs, const Values* y) const;

  std::vector<Term> terms_;
};

}  // namespace tenon
