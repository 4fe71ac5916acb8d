#pragma once

#include <cstdint>
#include <vector>

// The textbook factorisations on which the references of linear algebra stand.

namespace tenon {

struct PlainMatrix {
  PlainMatrix(int64_t height, int64_t width)
      : rows(height), columns(width), elements(height * width) {}
  static PlainMatrix identity(int64_t height, int64_t width);

  double& operator()(int64_t row, int64_t column) { return elements[row * columns + column]; }
  double operator()(int64_t row, int64_t column) const { return elements[row * columns + column]; }
  PlainMatrix transposed() const;
  bool is_finite() const;

  int64_t rows;
  int64_t columns;
  std::vector<double> elements;
};

/// Replaces a square `a` with its factors L and U by Gauss's elimination, whose steps it also
/// applies to `b`. Gives -1 if it exchanged rows an odd number of times, else 1.
double eliminate(PlainMatrix& a, PlainMatrix& b);

/// Makes `a` upper triangular by Householder's reflections, with LAPACK's signs, and gives the
/// first `columns` of their product.
PlainMatrix triangulate(PlainMatrix& a, int64_t columns);

struct PlainSvd {
  /// By Jacobi's rotations of pairs of columns.
  explicit PlainSvd(const PlainMatrix& a);

  PlainMatrix u{0, 0};
  std::vector<double> s;
  PlainMatrix v{0, 0};
};

}  // namespace tenon
