#include "core/sizes/size_table.hpp"

#include <algorithm>
#include <utility>

#include "core/errors.hpp"
#include "core/settings.hpp"

namespace tenon {
namespace {

/// Only short ones replace an unknown, so that powers of it stay short too.
constexpr size_t longest_replacement = 12;

}  // namespace

std::shared_ptr<SizeTable> SizeTable::of(const Size& a, const Size& b) {
  const detail::OpenSize* open = detail::SizeAccess::open(a);
  if (open == nullptr) open = detail::SizeAccess::open(b);
  if (open == nullptr) return nullptr;
  std::shared_ptr<SizeTable> table = open->table.lock();
  require<Unsupported>(table != nullptr,
                       "an open size was kept beyond the call of the function that made it");
  return table;
}

Size SizeTable::add_input(int64_t sample) {
  replacements_.emplace_back();
  return size_of(Polynomial::of(static_cast<Unknown>(replacements_.size() - 1)), sample);
}

Sizes SizeTable::call(Numbers key, SizeSpan operands, const Numbers& samples,
                      SizeProgram::Function function) {
  CallKey whole;
  whole.first = std::move(key);
  for (const Size& operand : operands) whole.second.push_back(polynomial_of(operand));
  const auto [entry, is_new] = known_calls_.try_emplace(whole, replacements_.size());
  if (is_new) {
    calls_.push_back({std::move(whole), std::move(function), entry->second, samples.size()});
    replacements_.resize(replacements_.size() + samples.size());
  }
  Sizes results;
  for (Unknown i = 0; i < samples.size(); ++i)
    results.push_back(size_of(resolved(Polynomial::of(entry->second + i)), samples[i]));
  return results;
}

Polynomial SizeTable::resolved(const Polynomial& polynomial) const {
  const auto is_replaced = [&](Unknown unknown) { return replacements_[unknown].has_value(); };
  const auto changes = [&](const Polynomial::Term& term) {
    return std::ranges::any_of(term.factors, is_replaced);
  };
  if (std::ranges::none_of(polynomial.terms(), changes)) return polynomial;
  Polynomial sum;
  for (const Polynomial::Term& term : polynomial.terms()) {
    Polynomial product(term.coefficient);
    for (const Unknown factor : term.factors) {
      std::optional<Polynomial>& replacement = replacements_[factor];
      if (replacement) replacement = resolved(*replacement);
      product = product * replacement.value_or(Polynomial::of(factor));
    }
    sum = sum + product;
  }
  return sum;
}

Polynomial SizeTable::polynomial_of(const Size& size) const {
  const detail::OpenSize* open = detail::SizeAccess::open(size);
  if (open == nullptr) return Polynomial(sample_of(size));
  require<Unsupported>(of(size).get() == this, "an open size belongs to another trace");
  return resolved(open->polynomial);
}

int64_t SizeTable::number_of(const Size& size) {
  return numbers_.try_emplace(polynomial_of(size), numbers_.size()).first->second;
}

Size SizeTable::size_of(const Polynomial& polynomial, int64_t sample) {
  if (polynomial.is_constant()) return sample;
  return detail::SizeAccess::make(sample, std::make_shared<const detail::OpenSize>(
                                              detail::OpenSize{weak_from_this(), polynomial}));
}

void SizeTable::add_condition(Condition condition) {
  const auto& [a, relation, b, replaces, calls_before] = condition;
  if (a == b || (a.is_constant() && b.is_constant())) return;
  if (!known_conditions_.emplace(a, relation, b).second) return;
  condition.calls_before = calls_.size();
  conditions_.push_back(std::move(condition));
}

bool SizeTable::are_equal(const Size& a, const Size& b) {
  const bool answer = sample_of(a) == sample_of(b);
  Condition condition{polynomial_of(a), answer ? Relation::equal : Relation::unequal,
                      polynomial_of(b)};
  const Polynomial difference = condition.a - condition.b;
  if (difference.is_constant()) return answer;
  std::optional<Polynomial> solution = answer ? difference.solved() : std::nullopt;
  condition.replaces = solution && solution->length() <= longest_replacement;
  if (condition.replaces) replacements_[difference.newest()] = std::move(solution);
  add_condition(std::move(condition));
  return answer;
}

bool SizeTable::is_less(const Size& a, const Size& b) {
  const bool answer = sample_of(a) < sample_of(b);
  add_condition({polynomial_of(a), answer ? Relation::less : Relation::not_less, polynomial_of(b)});
  return answer;
}

void SizeTable::note_reader() {
  if (!first_reader_) first_reader_ = current_label().name;
}

uint32_t SizeTable::add_result(const Size& size) {
  return results_.try_emplace(polynomial_of(size), results_.size()).first->second;
}

// Layers that seemed to differ while they were traced have often turned out alike since. Their
// conditions and calls can go, because the equalities that say so are checked as they were found.
SizeProgram SizeTable::program() const {
  SizeProgram program;
  decltype(known_conditions_) checked;
  auto condition = conditions_.begin();
  const auto add_conditions = [&](size_t calls_before) {
    for (; condition != conditions_.end() && condition->calls_before == calls_before; ++condition) {
      const Polynomial a = condition->replaces ? condition->a : resolved(condition->a);
      const Polynomial b = condition->replaces ? condition->b : resolved(condition->b);
      if (a == b || (a.is_constant() && b.is_constant())) continue;
      if (checked.emplace(a, condition->relation, b).second)
        program.add_condition(a, condition->relation, b);
    }
  };
  std::map<CallKey, Unknown> made;
  for (size_t i = 0; i < calls_.size(); ++i) {
    add_conditions(i);
    const Call& call = calls_[i];
    CallKey key = call.key;
    for (Polynomial& operand : key.second) operand = resolved(operand);
    const auto [entry, is_new] = made.try_emplace(key, call.first);
    if (is_new)
      program.add_call(call.function, key.second);
    else
      program.add_repeat(entry->second, call.count);
  }
  add_conditions(calls_.size());

  std::vector<const Polynomial*> results(results_.size());
  for (const auto& [polynomial, position] : results_) results[position] = &polynomial;
  for (const Polynomial* result : results) program.add_result(*result);
  return program;
}

}  // namespace tenon
