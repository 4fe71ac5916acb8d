#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <vector>

namespace tenon {

/// The number of an integer that is unknown until a call comes, such as the size of an open axis.
using Unknown = uint32_t;

/// A sum of products of unknowns. Equal ones look alike, and coefficients wrap as i64 arrays do.
class Polynomial {
 public:
  struct Term {
    auto operator<=>(const Term&) const = default;

    std::vector<Unknown> factors;  ///< Rising.
    int64_t coefficient = 0;
  };

  explicit Polynomial(int64_t constant = 0);
  static Polynomial of(Unknown unknown);

  auto operator<=>(const Polynomial&) const = default;
  Polynomial operator+(const Polynomial& other) const;
  Polynomial operator-(const Polynomial& other) const { return *this + other * Polynomial(-1); }
  Polynomial operator*(const Polynomial& other) const;
  /// The polynomial that gives this one when multiplied by `divisor`, if there is one.
  std::optional<Polynomial> divided_by(const Polynomial& divisor) const;

  bool is_constant() const { return terms_.empty() || terms_.back().factors.empty(); }
  /// The terms and the factors in them, counted together.
  size_t length() const;
  /// The highest unknown in one that is not constant.
  Unknown newest() const;
  /// What `newest` must be to make it 0, if that is a polynomial in the other unknowns.
  std::optional<Polynomial> solved() const;

  /// By their number of factors, and then by the factors. None has the coefficient 0.
  const std::vector<Term>& terms() const { return terms_; }

 private:
  explicit Polynomial(std::vector<Term> terms);

  std::vector<Term> terms_;
};

constexpr int64_t wrapped_sum(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
}

constexpr int64_t wrapped_product(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) * static_cast<uint64_t>(b));
}

/// For b != 0.
constexpr int64_t wrapped_quotient(int64_t a, int64_t b) {
  return b == -1 ? wrapped_product(a, b) : a / b;
}

}  // namespace tenon
