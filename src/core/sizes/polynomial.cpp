#include "core/sizes/polynomial.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

namespace tenon {

Polynomial::Polynomial(int64_t constant) {
  if (constant != 0) terms_.push_back({{}, constant});
}

Polynomial::Polynomial(std::vector<Term> terms) {
  std::ranges::sort(terms, [](const Term& a, const Term& b) {
    const size_t degree = a.factors.size();
    return degree != b.factors.size() ? degree < b.factors.size() : a.factors < b.factors;
  });
  for (Term& term : terms) {
    if (terms_.empty() || terms_.back().factors != term.factors)
      terms_.push_back(std::move(term));
    else
      terms_.back().coefficient = wrapped_sum(terms_.back().coefficient, term.coefficient);
  }
  std::erase_if(terms_, [](const Term& term) { return term.coefficient == 0; });
}

Polynomial Polynomial::of(Unknown unknown) { return Polynomial(std::vector{Term{{unknown}, 1}}); }

Polynomial Polynomial::operator+(const Polynomial& other) const {
  std::vector<Term> terms = terms_;
  terms.insert(terms.end(), other.terms_.begin(), other.terms_.end());
  return Polynomial(std::move(terms));
}

Polynomial Polynomial::operator*(const Polynomial& other) const {
  std::vector<Term> terms;
  for (const Term& a : terms_) {
    for (const Term& b : other.terms_) {
      Term& term = terms.emplace_back(Term{{}, wrapped_product(a.coefficient, b.coefficient)});
      std::ranges::merge(a.factors, b.factors, std::back_inserter(term.factors));
    }
  }
  return Polynomial(std::move(terms));
}

std::optional<Polynomial> Polynomial::divided_by(const Polynomial& divisor) const {
  if (divisor.terms_.empty()) return std::nullopt;
  const Term& lead = divisor.terms_.back();
  Polynomial quotient;
  // Long division. The bound cuts off the few cases whose quotient is longer than this one.
  for (Polynomial rest = *this; !rest.terms_.empty();) {
    const Term& top = rest.terms_.back();
    Term part{{}, wrapped_quotient(top.coefficient, lead.coefficient)};
    if (wrapped_product(part.coefficient, lead.coefficient) != top.coefficient ||
        !std::ranges::includes(top.factors, lead.factors) ||
        quotient.terms_.size() == terms_.size()) {
      return std::nullopt;
    }
    std::ranges::set_difference(top.factors, lead.factors, std::back_inserter(part.factors));
    const Polynomial step(std::vector{std::move(part)});
    quotient = quotient + step;
    rest = rest - step * divisor;
  }
  return quotient;
}

size_t Polynomial::length() const {
  size_t length = terms_.size();
  for (const Term& term : terms_) length += term.factors.size();
  return length;
}

Unknown Polynomial::newest() const {
  Unknown newest = 0;
  for (const Term& term : terms_) {
    if (!term.factors.empty()) newest = std::max(newest, term.factors.back());
  }
  return newest;
}

std::optional<Polynomial> Polynomial::solved() const {
  if (is_constant()) return std::nullopt;
  const Unknown unknown = newest();
  int64_t coefficient = 0;
  Polynomial others;
  for (const Term& term : terms_) {
    if (term.factors.empty() || term.factors.back() != unknown)
      others.terms_.push_back(term);
    else if (term.factors.size() == 1)
      coefficient = term.coefficient;
    else
      return std::nullopt;
  }
  return others.divided_by(Polynomial(wrapped_product(coefficient, -1)));
}

}  // namespace tenon
