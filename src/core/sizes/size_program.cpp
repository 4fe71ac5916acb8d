#include "core/sizes/size_program.hpp"

#include <utility>

#include "tenon/error.hpp"

namespace tenon {
namespace {

enum Instruction : uint8_t { check_relation, call_function, repeat_unknowns, give_result };

/// Reads one polynomial of the code.
int64_t evaluate_next(const int64_t*& next, const Numbers& unknowns) {
  int64_t sum = 0;
  for (int64_t terms = *next++; terms > 0; --terms) {
    int64_t term = *next++;
    for (int64_t factors = *next++; factors > 0; --factors)
      term = wrapped_product(term, unknowns[*next++]);
    sum = wrapped_sum(sum, term);
  }
  return sum;
}

bool holds(int64_t a, SizeProgram::Relation relation, int64_t b) {
  switch (relation) {
    case SizeProgram::Relation::equal: return a == b;
    case SizeProgram::Relation::unequal: return a != b;
    case SizeProgram::Relation::less: return a < b;
    default: return a >= b;
  }
}

}  // namespace

void SizeProgram::add(const Polynomial& polynomial) {
  code_.push_back(std::ssize(polynomial.terms()));
  for (const Polynomial::Term& term : polynomial.terms()) {
    code_.insert(code_.end(), {term.coefficient, std::ssize(term.factors)});
    code_.insert(code_.end(), term.factors.begin(), term.factors.end());
  }
}

void SizeProgram::add_condition(const Polynomial& a, Relation relation, const Polynomial& b) {
  code_.insert(code_.end(), {check_relation, static_cast<int64_t>(relation)});
  add(a);
  add(b);
}

void SizeProgram::add_call(Function function, const std::vector<Polynomial>& operands) {
  code_.insert(code_.end(), {call_function, std::ssize(functions_), std::ssize(operands)});
  functions_.push_back(std::move(function));
  for (const Polynomial& operand : operands) add(operand);
}

void SizeProgram::add_repeat(Unknown first, size_t count) {
  code_.insert(code_.end(), {repeat_unknowns, first, static_cast<int64_t>(count)});
}

void SizeProgram::add_result(const Polynomial& result) {
  code_.push_back(give_result);
  add(result);
}

std::optional<Numbers> SizeProgram::run(Numbers unknowns) const {
  Numbers results;
  Numbers operands;
  for (const int64_t* next = code_.data(); next != code_.data() + code_.size();) {
    const int64_t instruction = *next++;
    if (instruction == check_relation) {
      const auto relation = static_cast<Relation>(*next++);
      const int64_t a = evaluate_next(next, unknowns);
      if (!holds(a, relation, evaluate_next(next, unknowns))) return std::nullopt;
    } else if (instruction == call_function) {
      const Function& function = functions_[*next++];
      operands.resize(*next++);
      for (int64_t& operand : operands) operand = evaluate_next(next, unknowns);
      try {
        if (!function(operands, unknowns)) return std::nullopt;
      } catch (const InvalidArgument&) {
        // The trace that follows meets the same error, and knows the name of the call.
        return std::nullopt;
      }
    } else if (instruction == repeat_unknowns) {
      for (int64_t i = 0; i < next[1]; ++i) unknowns.push_back(unknowns[next[0] + i]);
      next += 2;
    } else {
      results.push_back(evaluate_next(next, unknowns));
    }
  }
  return results;
}

}  // namespace tenon
