#pragma once

#include <array>
#include <limits>

#include "ops/epilogue.hpp"
#include "runtime/dispatch/apply.hpp"

// Elementwise operators share one class and differ in a Formula, which is a row of a table in
// activations.cpp, unary.cpp or binary.cpp. Tell them apart by ops/kinds.hpp.

namespace tenon {

class Elementwise;
class Registry;

/// One element of each input, and the attributes, as double or as AnyInteger.
template <class T>
struct Point {
  T a, b, c;
  T alpha, beta;
  DType dtype;
};

/// The gradient at input number `input` is wanted. Of the others, only saved arrays are defined.
struct Slope {
  const Elementwise& op;
  size_t input;
  NDArray dy, a, b, y;
};

/// The definition of an elementwise operator with up to three inputs and two attributes.
struct Formula {
  enum class Takes : uint8_t { floats, numbers, integers, bits, anything };
  static constexpr double infinity = std::numeric_limits<double>::infinity();

  OpNames names;
  Takes takes = Takes::floats;
  double (*real)(const Point<double>&) = nullptr;
  AnyInteger (*integer)(const Point<AnyInteger>&) = nullptr;
  /// In the output's shape; the broadcast is undone afterwards.
  NDArray (*derivative)(const Slope&) = nullptr;
  /// Of the attributes. One whose default is infinite is optional.
  std::array<double, 2> defaults = {};
  bool divides_by_alpha = false;
  bool gives_bool = false;
  /// The first input is a bool condition.
  bool selects = false;
  /// The inputs are dy and a forward array, and do not broadcast.
  bool is_backward = false;
  /// Terms of about 1, or about dy, cancel, so small results are only accurate in absolute terms.
  bool cancels = false;
  OpTraits traits = {};
};

/// The formula, for one that keeps bf16 data in bf16 under mixed precision.
constexpr Formula mixing(Formula formula, OpTraits::Mixing how = OpTraits::Mixing::follower) {
  formula.traits.mixing = how;
  return formula;
}

constexpr Formula jumping(Formula formula) {
  formula.traits.jumps = true;
  return formula;
}

class Elementwise final : public Op {
 public:
  using Parameters = std::array<std::optional<double>, 2>;

  explicit Elementwise(const Formula& formula, const Parameters& parameters = {})
      : formula_(formula), parameters_(parameters) {}
  /// Null if `op` is of another kind.
  static const Elementwise* from(const Op& op);

  const Formula& formula() const { return formula_; }
  const Parameters& parameters() const { return parameters_; }
  double alpha() const { return parameters_[0].value_or(formula_.defaults[0]); }
  double beta() const { return parameters_[1].value_or(formula_.defaults[1]); }
  /// A point that holds the attributes, as precise as arrays of `dtype` meet them.
  template <class T>
  Point<T> origin(DType dtype) const;

  const OpNames& names() const override { return formula_.names; }
  OpTraits traits() const override { return formula_.traits; }
  std::shared_ptr<Op> clone() const override;
  Descs infer(DescSpan in) const override;
  void reference(Inputs in, Outputs out) const override;
  bool is_differentiable() const override { return formula_.derivative != nullptr; }
  Arrays gradient(const GradientArgs& args) const override;
  bool saves(std::string_view array, uint64_t tracked) const override;
  Rounding rounding(Inputs in) const override;

 private:
  void list_fields(Field* fields) const override;

  const Formula& formula_;
  mutable Parameters parameters_;
};

inline double evaluate(const Formula& formula, const Point<double>& at) { return formula.real(at); }
inline AnyInteger evaluate(const Formula& formula, const Point<AnyInteger>& at) {
  return formula.integer(at);
}

/// Arithmetic on these wraps, where signed overflow would be undefined.
constexpr uint64_t wrapping(AnyInteger value) { return static_cast<uint64_t>(value); }

/// A row of `Table`, found by name while compiling.
template <const auto& Table>
struct RowOf {
  consteval RowOf(const char* name) {
    while (Table[index].names.op != name) ++index;
  }
  constexpr const Formula& formula() const { return Table[index]; }

  size_t index = 0;
};

std::span<const Formula> activation_formulas();
std::span<const Formula> unary_formulas();
std::span<const Formula> binary_formulas();
/// All three tables.
const std::vector<const Formula*>& formulas();
/// Throws if there is none.
const Formula& find_formula(std::string_view name);

/// Adds every formula's operator.
void define_elementwise(Registry& registry);

/// What `op` computes, if a convolution or a linear layer could apply it. Whether its input is
/// floating is for the caller to check.
std::optional<Activation> activation_of(const Op& op);

/// The sum of arrays of one shape.
struct AddN {
  static constexpr OpNames names{"add_n", "x...", "y"};
  static constexpr OpTraits traits{.mixing = OpTraits::Mixing::follower};

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Arrays gradient(const GradientArgs& args) const;
  Rounding rounding(Inputs in) const;
};

}  // namespace tenon
