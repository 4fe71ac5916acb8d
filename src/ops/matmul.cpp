#include "ops/matmul.hpp"

#include <algorithm>

#include "ops/checks.hpp"
#include "runtime/dispatch/apply.hpp"
#include "tenon/ops/linear.hpp"
#include "tenon/ops/reduce.hpp"
#include "tenon/ops/views.hpp"

namespace tenon {
namespace {

Shape batch_of(const Shape& shape) { return shape.slice(0, std::max<size_t>(shape.size(), 2) - 2); }

Matrices matrices_of(const Desc& desc, const Shape& batch, bool has_rows, bool has_columns) {
  const Dims& strides = desc.layout.strides;
  Matrices matrices{1, 1, 0, 0, {}};
  size_t rank = desc.rank();
  if (has_columns) {
    matrices.columns = desc.shape[--rank];
    matrices.column_stride = strides[rank];
  }
  if (has_rows) {
    matrices.rows = desc.shape[--rank];
    matrices.row_stride = strides[rank];
  }
  matrices.batch_strides =
      broadcast_strides(desc.shape.slice(0, rank), strides.slice(0, rank), batch);
  return matrices;
}

/// Turns the last batch axes into more rows, so that a shared b is read once and not per item.
void merge_batch_into_rows(MatmulOperands& operands) {
  auto& [a, b, y] = operands.matrices;
  for (Shape& batch = operands.batch; !batch.empty(); batch.erase(batch.size() - 1)) {
    const auto merged = [&](Matrices matrices) {
      const int64_t step = matrices.batch_strides.back();
      if (matrices.rows == 1) matrices.row_stride = step;
      const bool continues = step == matrices.rows * matrices.row_stride;
      matrices.rows *= batch.back();
      return continues && matrices.has_rows() ? std::optional(matrices) : std::nullopt;
    };
    if (batch.back() > 1) {
      const std::optional<Matrices> long_a = merged(a);
      const std::optional<Matrices> long_y = merged(y);
      if (b.batch_strides.back() != 0 || !long_a || !long_y || long_a->rows > INT32_MAX) return;
      a = *long_a;
      y = *long_y;
    }
    for (Matrices& matrices : operands.matrices) matrices.batch_strides.erase(batch.size() - 1);
  }
}

// Integers are multiplied as unsigned, so that they wrap.
template <class T>
void multiply_add(const MatmulGeometry& geometry, const T* a, const T* b, T* y) {
  for (int64_t i = 0; i < geometry.rows; ++i) {
    for (int64_t k = 0; k < geometry.terms; ++k) {
      for (int64_t j = 0; j < geometry.columns; ++j) {
        y[i * geometry.columns + j] += a[i * geometry.terms + k] * b[k * geometry.columns + j];
      }
    }
  }
}

}  // namespace

Matrices matrix_of(const Desc& desc) { return matrices_of(desc, batch_of(desc.shape), true, true); }

MatmulGeometry::MatmulGeometry(const Shape& a, const Shape& b)
    : left_is_vector(a.size() == 1), right_is_vector(b.size() == 1) {
  require(!a.empty() && !b.empty(), "a ", a, " and b ", b, " must each have at least one axis");
  rows = left_is_vector ? 1 : a[a.size() - 2];
  terms = a.back();
  columns = right_is_vector ? 1 : b.back();
  const int64_t b_rows = right_is_vector ? b[0] : b[b.size() - 2];
  require(terms == b_rows, "a ", a, " has ", terms, " columns, but b ", b, " has ", b_rows,
          " rows");
  batch = broadcast_shapes(batch_of(a), batch_of(b));
  output_shape = batch;
  if (!left_is_vector) output_shape.push_back(rows);
  if (!right_is_vector) output_shape.push_back(columns);
}

Matrices MatmulGeometry::left(const Desc& a) const {
  return matrices_of(a, batch, !left_is_vector, true);
}

Matrices MatmulGeometry::right(const Desc& b) const {
  return matrices_of(b, batch, true, !right_is_vector);
}

Matrices MatmulGeometry::result(const Desc& y) const {
  return matrices_of(y, batch, !left_is_vector, !right_is_vector);
}

MatmulOperands MatmulGeometry::operands(DescSpan in, const Desc& y) const {
  const auto plain_unless = [](bool suits, const Desc& desc) {
    return suits && !desc.layout.is_blocked() ? desc : Desc(desc.shape, desc.dtype);
  };
  const Desc a = plain_unless(left(in[0]).suits_gemm(), in[0]);
  const Desc b = plain_unless(right(in[1]).suits_gemm(), in[1]);
  const Desc product = plain_unless(result(y).has_rows(), y);
  MatmulOperands all{{a, b, product}, {left(a), right(b), result(product)}, batch};
  merge_batch_into_rows(all);
  return all;
}

Descs Matmul::infer(DescSpan in) const {
  require(in[0].dtype != DType::boolean, "a must hold numbers, but it is bool");
  require_same_dtype(in[1], "b", in[0], "a");
  return {Desc(geometry(in).output_shape, in[0].dtype)};
}

void Matmul::reference(Inputs in, Outputs out) const {
  const MatmulGeometry sizes(in[0].shape, in[1].shape);
  const Dims a_strides = sizes.left({in[0].shape, in[0].dtype}).batch_strides;
  const Dims b_strides = sizes.right({in[1].shape, in[1].dtype}).batch_strides;
  for_each_index(sizes.batch, [&](const Dims& index, int64_t item) {
    const auto run = [&]<class T>() {
      multiply_add(sizes, in[0].as<T>() + offset_of(index, a_strides),
                   in[1].as<T>() + offset_of(index, b_strides),
                   out[0].as<T>() + item * sizes.rows * sizes.columns);
    };
    if (in[0].is_real())
      run.operator()<double>();
    else
      run.operator()<uint64_t>();
  });
}

Arrays Matmul::gradient(const GradientArgs& args) const {
  const MatmulGeometry sizes = geometry(args.input_descs);
  const Shape a_shape = sizes.left_is_vector ? Shape{1, sizes.terms} : args.input_descs[0].shape;
  const Shape b_shape = sizes.right_is_vector ? Shape{sizes.terms, 1} : args.input_descs[1].shape;
  const NDArray dy =
      reshape(args.output_gradients[0], sizes.batch.joined({sizes.rows, sizes.columns}));
  Arrays gradients(2);
  if (args.wanted[0]) {
    const NDArray b = sizes.right_is_vector ? unsqueeze(args.inputs[1], {1}) : args.inputs[1];
    gradients[0] = sum_to(matmul(dy, swap_axes(b, -1, -2)), a_shape);
  }
  if (args.wanted[1]) {
    const NDArray a = sizes.left_is_vector ? unsqueeze(args.inputs[0], {0}) : args.inputs[0];
    // That of a transposed weight lies as the weight does, and so needs no copy.
    const Desc& b = args.input_descs[1];
    const bool is_transposed =
        b.rank() == 2 && !b.is_row_major() && b.has_layout(Layout::ordered(b.shape, {1, 0}));
    // One long product where it can be, rather than one per batch item and then their sum.
    if (is_transposed)
      gradients[1] = transpose(matmul(transpose(flatten(dy, 0, -2)), flatten(a, 0, -2)));
    else if (b_shape.size() == 2)
      gradients[1] = matmul(transpose(flatten(a, 0, -2)), flatten(dy, 0, -2));
    else
      gradients[1] = sum_to(matmul(swap_axes(a, -1, -2), dy), b_shape);
  }
  for (size_t i = 0; i < 2; ++i) {
    if (args.wanted[i]) gradients[i] = reshape(gradients[i], args.input_descs[i].shape);
  }
  return gradients;
}

Rounding Matmul::rounding(Inputs in) const {
  return Rounding::of_products(in[0].shape.back(), in[0], in[1]);
}

double Matmul::flops(DescSpan in, DescSpan out) const {
  return 2.0 * out[0].size() * in[0].shape.back();
}

NDArray matmul(const NDArray& a, const NDArray& b, const Output& out) {
  return apply(Matmul{}, {a, b}, out);
}

}  // namespace tenon
