#pragma once

#include <array>

#include "runtime/operator/op.hpp"

namespace tenon {

/// An operand or the result of a matrix product, as one matrix per index of the batch.
struct Matrices {
  int64_t rows;
  int64_t columns;
  int64_t row_stride;
  int64_t column_stride;
  /// One per axis of the batch; 0 where the matrix repeats.
  Dims batch_strides;

  /// Whether each row is consecutive in memory and overlaps no other.
  bool has_rows() const {
    return (columns == 1 || column_stride == 1) && (rows == 1 || row_stride >= columns);
  }
  Matrices transposed() const { return {columns, rows, column_stride, row_stride, batch_strides}; }
  /// Whether a GEMM can read it as it lies, plainly or as a transpose.
  bool suits_gemm() const { return has_rows() || transposed().has_rows(); }
};

/// The last two axes of an array that is not blocked.
Matrices matrix_of(const Desc& desc);

/// a, b and y as a GEMM takes them.
struct MatmulOperands {
  /// Each as it lies if that suits a GEMM, else row-major.
  std::array<Desc, 3> descs;
  std::array<Matrices, 3> matrices;
  /// Without the last axes over which b repeats, where these only continue the rows of a and y.
  Shape batch;
};

/// The checked sizes of a product of [batch..., rows, terms] and [batch..., terms, columns].
struct MatmulGeometry {
  /// Throws unless the operands fit each other.
  MatmulGeometry(const Shape& a, const Shape& b);

  /// The arrays as matrices. None may be blocked.
  Matrices left(const Desc& a) const;
  Matrices right(const Desc& b) const;
  Matrices result(const Desc& y) const;
  MatmulOperands operands(DescSpan in, const Desc& y) const;

  Shape batch;
  int64_t rows;
  int64_t terms;
  int64_t columns;
  Shape output_shape;
  bool left_is_vector;
  bool right_is_vector;
};

/// Up to this many multiply-adds, a product takes less time than a GEMM needs to start.
inline constexpr double tiny_product = 128;

/// Matrix products by NumPy's rules.
struct Matmul {
  static constexpr OpNames names{
      .op = "matmul", .inputs = "a b", .outputs = "y", .saved = "a:b b:a"};
  static constexpr OpTraits traits{
      .mixing = OpTraits::Mixing::product, .layouts = OpTraits::Layouts::its_own, .weights = "b"};

  static MatmulGeometry geometry(DescSpan in) { return {in[0].shape, in[1].shape}; }

  Descs infer(DescSpan in) const;
  void reference(Inputs in, Outputs out) const;
  Arrays gradient(const GradientArgs& args) const;
  Rounding rounding(Inputs in) const;
  double flops(DescSpan in, DescSpan out) const;
};

}  // namespace tenon
