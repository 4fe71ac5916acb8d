#pragma once

#include <cmath>

#include "runtime/operator/op.hpp"
#include "tenon/ops/linalg.hpp"

namespace tenon {

/// A row-major array seen as matrices.
struct MatrixBatch {
  explicit MatrixBatch(const Shape& shape)
      : batch(shape.slice(0, shape.size() - 2)), rows(shape[batch.size()]), columns(shape.back()) {}

  int64_t count() const { return batch.product(); }
  int64_t size() const { return rows * columns; }
  int64_t diagonal() const { return rows < columns ? rows : columns; }

  Shape batch;
  int64_t rows;
  int64_t columns;
};

/// The operands of `solve`, where a vector is one column.
struct Equations {
  Equations(const Shape& a, const Shape& b);

  /// Which matrix of an operand a position in the batch takes.
  int64_t source(const MatrixBatch& operand, int64_t position) const;

  MatrixBatch left;
  MatrixBatch right;
  Shape batch;
};

/// The errors of the matrix at this position in the batch.
[[noreturn]] void refuse_singular(const Shape& batch, int64_t position);
[[noreturn]] void refuse_indefinite(const Shape& batch, int64_t position, int64_t order);

/// Whether a pivot of the factors L and U, which `at(row, column)` reads, is no more than the
/// rounding error of the terms that cancelled to give it. Scaling a row or a column changes
/// nothing.
template <class Read>
bool has_vanishing_pivot(int64_t size, DType dtype, const Read& at) {
  const double rounding = dtype == DType::f64 ? 0x1p-50 : 0x1p-21;
  for (int64_t k = 0; k < size; ++k) {
    double terms = 0;
    for (int64_t i = 0; i < k; ++i) terms += std::abs(double{at(k, i)} * at(i, k));
    if (std::abs(at(k, k)) <= rounding * terms) return true;
  }
  return false;
}

/// Fills each column of a row-major solution with NaN if that of b is not finite.
template <class T>
void spoil_columns(const T* b, const MatrixBatch& size, T* x) {
  for (int64_t i = 0; i < size.size(); ++i) {
    for (int64_t row = 0; row < size.rows && !std::isfinite(b[i]); ++row)
      x[row * size.columns + i % size.columns] = NAN;
  }
}

/// Whether an eigenvector or a singular vector is to be negated, so that all backends give one
/// sign. The weights are uneven, since the elements of such a vector often cancel exactly.
template <class T>
bool points_backwards(const T* vector, int64_t count, int64_t step) {
  double sum = 0;
  for (int64_t i = 0; i < count; ++i)
    sum += vector[i * step] / (static_cast<double>(i) + 0.7390851);
  return sum < 0;
}

struct Solve {
  static constexpr OpNames names{"solve", "a b", "x", "nan_if_singular", "a x"};
  static constexpr OpTraits traits{.layouts = OpTraits::Layouts::its_own};
  bool nan_if_singular = false;  ///< In place of an error.

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Arrays gradient(const GradientArgs& args) const;
  Rounding rounding(Inputs in) const;
};

struct Det {
  static constexpr OpNames names{"det", "a", "y", {}, "a y"};
  static constexpr OpTraits traits{.layouts = OpTraits::Layouts::its_own};

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Arrays gradient(const GradientArgs& args) const;
  Rounding rounding(Inputs in) const;
};

struct Slogdet {
  static constexpr OpNames names{"slogdet", "a", "sign logabsdet", {}, "a", "sign"};
  static constexpr OpTraits traits{.layouts = OpTraits::Layouts::its_own};

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Arrays gradient(const GradientArgs& args) const;
  Rounding rounding(Inputs in) const;
};

struct Cholesky {
  static constexpr OpNames names{"cholesky", "a", "factor", "upper", "factor"};
  static constexpr OpTraits traits{.layouts = OpTraits::Layouts::its_own};
  CholeskyOptions options;

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Arrays gradient(const GradientArgs& args) const;
  Rounding rounding(Inputs in) const;
};

struct Qr {
  static constexpr OpNames names{"qr", "a", "q r", "mode"};
  static constexpr OpTraits traits{.layouts = OpTraits::Layouts::its_own};
  QrMode mode = QrMode::reduced;

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Rounding rounding(Inputs in) const;
};

constexpr NameList names_of(QrMode /*unused*/) { return "reduced complete"; }

struct Eigh {
  static constexpr OpNames names{"eigh", "a", "eigenvalues eigenvectors"};
  static constexpr OpTraits traits{.layouts = OpTraits::Layouts::its_own};

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Rounding rounding(Inputs in) const;
};

/// Without full matrices.
struct Svd {
  static constexpr OpNames names{"reduced_svd", "a", "u s vh"};
  static constexpr OpTraits traits{.layouts = OpTraits::Layouts::its_own};

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Rounding rounding(Inputs in) const;
};

}  // namespace tenon
