#include "ops/fused_elementwise.hpp"

#include <algorithm>
#include <cmath>

#include "core/errors.hpp"
#include "core/shapes.hpp"
#include "ops/kinds.hpp"
#include "runtime/dispatch/signature.hpp"
#include "tenon/attributes.hpp"

namespace tenon {
namespace {

/// One element of an input or of a term's result, and how far a kernel's may lie from it.
struct Estimate {
  double value = 0;
  double error = 0;
};

/// The term's result if the operands whose bits are set in `signs` err upwards by `reach` times
/// their error, and the others downwards.
double term_at(const FusedElementwise::Term& term, const Estimate* known, double reach = 0,
               unsigned signs = 0) {
  Point<double> at = term.op.origin<double>(DType::f32);
  double* const operands[] = {&at.a, &at.b, &at.c};
  for (size_t i = 0; i < term.operands.size(); ++i) {
    const auto [value, error] = known[term.operands[i]];
    const double shift = (signs >> i & 1) != 0 ? reach * error : -reach * error;
    *operands[i] = shift == 0 ? value : value + shift;
  }
  return static_cast<float>(evaluate(term.op.formula(), at));
}

/// A later term may magnify an earlier one's rounding without bound, as a difference or a
/// comparison does. So each is tried at the ends of its operands' ranges.
double term_error(const FusedElementwise::Term& term, const Estimate* known, double value) {
  const Elementwise& op = term.op;
  double error = 0;
  for (unsigned signs = 0; signs < 1U << term.operands.size(); ++signs) {
    const double moved = std::abs(term_at(term, known, 1, signs) - value);
    if (std::isfinite(moved)) error = std::max(error, moved);
  }
  const bool is_exact = op.is(kind::add) || op.is(kind::subtract) || op.is(kind::multiply) ||
                        op.is(kind::divide) || op.is(kind::where) || op.formula().gives_bool;
  if (is_exact || !std::isfinite(value)) return error;
  // As check mode allows the operator alone.
  double magnitude = op.formula().cancels ? 4 * std::max(1.0, std::abs(op.alpha())) : 0;
  if (op.formula().is_backward) magnitude *= std::abs(known[term.operands[0]].value);
  return error + 21 * epsilon_of(DType::f32) * std::max(std::abs(value), magnitude) +
         2 * std::numeric_limits<float>::min();
}

}  // namespace

const FusedElementwise* FusedElementwise::from(const Op& op) {
  return op.is(fused_names) ? static_cast<const FusedElementwise*>(&op) : nullptr;
}

std::shared_ptr<Op> FusedElementwise::clone() const {
  return std::make_shared<FusedElementwise>(*this);
}

Descs FusedElementwise::describe(DescSpan inputs) const {
  Descs all(inputs.begin(), inputs.end());
  for (const Term& term : terms_) {
    Descs operands;
    for (const size_t operand : term.operands) operands.push_back(all[operand]);
    all.push_back(term.op.infer(operands)[0]);
  }
  return all;
}

Descs FusedElementwise::infer(DescSpan inputs) const {
  require(!terms_.empty(), "is for the compiler alone");
  return {describe(inputs).back()};
}

double FusedElementwise::evaluate(Inputs inputs, const Values* y) const {
  Shape shape;
  for (const Values& x : inputs) shape = broadcast_shapes(shape, x.shape);
  std::vector<Dims> strides;
  for (const Values& x : inputs)
    strides.push_back(broadcast_strides(x.shape, row_major_strides(x.shape), shape));

  double largest_error = 0;
  std::array<Estimate, most_inputs + most_terms> known;
  for_each_index(shape, [&](const Dims& index, int64_t position) {
    size_t next = 0;
    for (; next < inputs.size(); ++next)
      known[next].value = inputs[next].number(offset_of(index, strides[next]));
    for (const Term& term : terms_) {
      const double value = term_at(term, known.data());
      known[next++] = {value, y == nullptr ? term_error(term, known.data(), value) : 0};
    }
    const Estimate& last = known[next - 1];
    if (y == nullptr)
      largest_error = std::max(largest_error, last.error);
    else if (y->is_real())
      (*y)[position] = last.value;
    else
      y->integer(position) = static_cast<int64_t>(last.value);
  });
  return largest_error;
}

void FusedElementwise::reference(Inputs inputs, Outputs outputs) const {
  evaluate(inputs, outputs.data());
}

Rounding FusedElementwise::rounding(Inputs inputs) const {
  return {.slack = evaluate(inputs, nullptr)};
}

void FusedElementwise::sign(Signature& signature) const {
  signature.add(reinterpret_cast<intptr_t>(&fused_names));
  signature.add(std::ssize(terms_));
  for (const Term& term : terms_) {
    term.op.sign(signature);
    for (const size_t operand : term.operands) signature.add(static_cast<int64_t>(operand));
  }
}

Attributes FusedElementwise::attributes() const {
  std::vector<std::string> calls;
  for (const Term& term : terms_) {
    std::vector<std::string> arguments;
    for (const size_t operand : term.operands) arguments.push_back(text("%", operand));
    if (std::string own = term.op.attribute_text(); !own.empty()) arguments.push_back(own);
    calls.push_back(text(term.op.name(), "(", listed(arguments), ")"));
  }
  return {{"terms", listed(calls)}};
}

}  // namespace tenon
