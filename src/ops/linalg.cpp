#include "ops/linalg.hpp"

#include <algorithm>
#include <cmath>

#include "ops/checks.hpp"
#include "ops/plain_matrix.hpp"
#include "runtime/dispatch/recording.hpp"
#include "tenon/ops/binary.hpp"
#include "tenon/ops/concat.hpp"
#include "tenon/ops/fill.hpp"
#include "tenon/ops/linear.hpp"
#include "tenon/ops/rearrange.hpp"
#include "tenon/ops/reduce.hpp"
#include "tenon/ops/unary.hpp"
#include "tenon/ops/views.hpp"

namespace tenon {
namespace {

MatrixBatch matrices_in(const Desc& a) {
  require_floating(a, "a");
  require_rank(a, "a", 2, max_rank);
  return MatrixBatch(a.shape);
}

MatrixBatch squares_in(const Desc& a) {
  MatrixBatch matrices = matrices_in(a);
  require(matrices.rows == matrices.columns, "the matrices of a ", a.shape, " must be square");
  return matrices;
}

std::string matrix_at(const Shape& batch, int64_t position) {
  return batch.empty() ? "the matrix" : text("the matrix at ", index_at(position, batch));
}

PlainMatrix matrix_of(const Values& x, const MatrixBatch& matrices, int64_t position) {
  PlainMatrix matrix(matrices.rows, matrices.columns);
  std::copy_n(x.as<double>() + position * matrices.size(), matrices.size(),
              matrix.elements.begin());
  return matrix;
}

/// The symmetric matrix that has the lower triangle of `a`.
PlainMatrix mirrored(PlainMatrix a) {
  for (int64_t row = 0; row < a.rows; ++row) {
    for (int64_t column = 0; column < row; ++column) a(column, row) = a(row, column);
  }
  return a;
}

void put_at(const Values& y, int64_t position, const std::vector<double>& elements) {
  std::ranges::copy(elements, y.as<double>() + position * std::ssize(elements));
}

void put_nan_at(Outputs out, int64_t position, int64_t count) {
  for (const Values& y : out) put_at(y, position, std::vector<double>(y.size / count, NAN));
}

/// Calls `visit(matrix, position)` for each finite matrix of `a`, after `read` has seen it.
template <class Visit>
void for_finite_matrices(const Values& a, Outputs out, const Visit& visit,
                         PlainMatrix (*read)(PlainMatrix) = nullptr) {
  const MatrixBatch matrices(a.shape);
  for (int64_t position = 0; position < matrices.count(); ++position) {
    PlainMatrix matrix = matrix_of(a, matrices, position);
    if (read != nullptr) matrix = read(matrix);
    if (matrix.is_finite())
      visit(matrix, position);
    else
      put_nan_at(out, position, matrices.count());
  }
}

PlainMatrix mirrored_upper(PlainMatrix a) {
  a = a.transposed();
  return mirrored(a);
}

/// The sign of the determinant, and the logarithm of its magnitude.
std::pair<double, double> signed_logarithm(PlainMatrix& a) {
  PlainMatrix nothing(a.rows, 0);
  double sign = eliminate(a, nothing);
  double logarithm = 0;
  for (int64_t i = 0; i < a.rows; ++i) {
    sign = a(i, i) == 0 ? 0 : a(i, i) < 0 ? 0 - sign : sign;
    logarithm += std::log(std::abs(a(i, i)));
  }
  return {sign, logarithm};
}

/// Moving all eigenvalues above 0 makes them the singular values. Gives how far it has.
double make_definite(PlainMatrix& a) {
  double shift = 0;
  for (const double element : a.elements) shift = std::hypot(shift, element);
  for (int64_t i = 0; i < a.rows; ++i) a(i, i) += shift;
  return shift;
}

void negate_column(PlainMatrix& a, int64_t column) {
  for (int64_t row = 0; row < a.rows; ++row) a(row, column) = -a(row, column);
}

/// Errors grow with the largest singular value over the smallest. Those of singular vectors also
/// grow as two values come close.
Rounding conditioned(const Values& a, bool gives_vectors,
                     PlainMatrix (*read)(PlainMatrix) = nullptr) {
  double gain = 1;
  const auto visit = [&](const PlainMatrix& matrix, int64_t /*position*/) {
    const std::vector<double> s = PlainSvd(matrix).s;
    for (size_t i = 0; i < s.size(); ++i) {
      const double gap = gives_vectors && i > 0 ? std::min(s[i], s[i - 1] - s[i]) : s[i];
      gain = std::max(gain, gap > s[0] * 1e-20 ? s[0] / gap : 1e20);
    }
  };
  for_finite_matrices(a, {}, visit, read);
  return {.terms = (static_cast<double>(a.shape.back()) + 1) * gain * gain};
}

NDArray transposed_matrices(const NDArray& a) { return swap_axes(a, -2, -1); }

NDArray identity_for(const NDArray& a) { return eye(a.size(-1), {.dtype = a.dtype()}); }

/// The transposes of the inverses, with NaN for a singular matrix.
NDArray dual_basis(const NDArray& a) {
  return apply(Solve{true}, {transposed_matrices(a), identity_for(a)});
}

/// `values`, with the gradient of the forms left · (a right) that equal them. To the first order,
/// singular values and eigenvalues move as if their vectors stayed.
NDArray with_slope_of_forms(const NDArray& values, const NDArray& left, const NDArray& a,
                            const NDArray& right) {
  const NDArray forms = sum(left * matmul(a, right), -2);
  return values + (forms - forms.detach());
}

/// The slope of the determinant, also for singular matrices. Each singular value gives way to the
/// product of the others.
NDArray cofactors(const NDArray& a) {
  const SvdResult parts = svd(a, {.full_matrices = false});
  const NDArray is_own = identity_for(a).astype(DType::boolean);
  const NDArray others = prod(where(is_own, 1, unsqueeze(parts.s, {-1})), -2, true);
  return unsqueeze(det(parts.u) * det(parts.vh), {-2, -1}) * matmul(parts.u * others, parts.vh);
}

/// Appends orthonormal columns until the matrices are square.
NDArray completed(const NDArray& columns) {
  if (columns.size(-1) == columns.size(-2)) return columns;
  return concat({columns, slice(qr(columns, QrMode::complete).q, -1, columns.size(-1), INT64_MAX)},
                -1);
}

}  // namespace

Equations::Equations(const Shape& a, const Shape& b)
    : left(a),
      right(b.size() == 1 ? b.joined({1}) : b),
      batch(broadcast_shapes(left.batch, right.batch)) {}

int64_t Equations::source(const MatrixBatch& operand, int64_t position) const {
  if (operand.batch.empty()) return 0;
  if (operand.batch == batch) return position;
  return offset_of(index_at(position, batch),
                   broadcast_strides(operand.batch, row_major_strides(operand.batch), batch));
}

void refuse_singular(const Shape& batch, int64_t position) {
  fail(matrix_at(batch, position), " is singular");
}

void refuse_indefinite(const Shape& batch, int64_t position, int64_t order) {
  fail(matrix_at(batch, position), " is not positive definite, as its first ", order, " rows show");
}

Descs Solve::infer(DescSpan in) const {
  squares_in(in[0]);
  require_rank(in[1], "b", 1, max_rank);
  require_same_dtype(in[1], "b", in[0], "a");
  const Equations equations(in[0].shape, in[1].shape);
  require(equations.right.rows == equations.left.rows, "b ", in[1].shape,
          " needs a row for each of a ", in[0].shape);
  return {
      Desc(equations.batch.joined(in[1].shape.slice(equations.right.batch.size())), in[0].dtype)};
}

void Solve::reference(Inputs in, Outputs out) const {
  const Equations equations(in[0].shape, in[1].shape);
  const int64_t count = equations.batch.product();
  for (int64_t position = 0; position < count; ++position) {
    PlainMatrix a = matrix_of(in[0], equations.left, equations.source(equations.left, position));
    const PlainMatrix b =
        matrix_of(in[1], equations.right, equations.source(equations.right, position));
    PlainMatrix x = b;
    const bool is_finite = a.is_finite();
    eliminate(a, x);
    if (!is_finite || has_vanishing_pivot(a.rows, in[0].dtype, a)) {
      if (is_finite && !nan_if_singular) refuse_singular(equations.batch, position);
      put_nan_at(out, position, count);
      continue;
    }
    for (int64_t row = a.rows; row-- > 0;) {
      for (int64_t column = 0; column < x.columns; ++column) {
        for (int64_t i = row + 1; i < a.rows; ++i) x(row, column) -= a(row, i) * x(i, column);
        x(row, column) /= a(row, row);
      }
    }
    spoil_columns(b.elements.data(), equations.right, x.elements.data());
    put_at(out[0], position, x.elements);
  }
}

Arrays Solve::gradient(const GradientArgs& args) const {
  const bool is_vector = args.input_descs[1].rank() == 1;
  const auto as_columns = [&](const NDArray& x) { return is_vector ? unsqueeze(x, {-1}) : x; };
  const NDArray db =
      solve(transposed_matrices(args.inputs[0]), as_columns(args.output_gradients[0]));
  const NDArray da = args.wanted[0]
                         ? sum_to(-matmul(db, transposed_matrices(as_columns(args.outputs[0]))),
                                  args.input_descs[0].shape)
                         : NDArray();
  return {da, sum_to(is_vector ? squeeze(db, {-1}) : db, args.input_descs[1].shape)};
}

Rounding Solve::rounding(Inputs in) const { return conditioned(in[0], false); }

Descs Det::infer(DescSpan in) const { return {Desc(squares_in(in[0]).batch, in[0].dtype)}; }

void Det::reference(Inputs in, Outputs out) const {
  for_finite_matrices(in[0], out, [&](PlainMatrix& a, int64_t position) {
    PlainMatrix nothing(a.rows, 0);
    long double product = eliminate(a, nothing);
    for (int64_t i = 0; i < a.rows; ++i) product *= a(i, i);
    out[0][position] = static_cast<double>(product);
  });
}

Arrays Det::gradient(const GradientArgs& args) const {
  const NDArray& a = args.inputs[0];
  const NDArray dy = unsqueeze(args.output_gradients[0], {-2, -1});
  const NDArray slope = unsqueeze(args.outputs[0], {-2, -1}) * dual_basis(a);
  const NDArray is_singular = any(is_nan(slope));
  if (current_tracer() != nullptr) return {dy * where(is_singular, cofactors(a), slope)};
  return {dy * (is_singular.item<bool>() ? cofactors(a) : slope)};
}

Rounding Det::rounding(Inputs in) const {
  Rounding rounding = conditioned(in[0], false);
  // That of a singular matrix is rounding error alone.
  if (rounding.terms > 1e14) rounding.slack = HUGE_VAL;
  return rounding;
}

Descs Slogdet::infer(DescSpan in) const {
  const Desc each(squares_in(in[0]).batch, in[0].dtype);
  return {each, each};
}

void Slogdet::reference(Inputs in, Outputs out) const {
  for_finite_matrices(in[0], out, [&](PlainMatrix& a, int64_t position) {
    std::tie(out[0][position], out[1][position]) = signed_logarithm(a);
  });
}

Arrays Slogdet::gradient(const GradientArgs& args) const {
  return {unsqueeze(args.output_gradients[1], {-2, -1}) * dual_basis(args.inputs[0])};
}

Rounding Slogdet::rounding(Inputs in) const {
  Rounding rounding = Det().rounding(in);
  rounding.magnitude = 1;
  return rounding;
}

Descs Cholesky::infer(DescSpan in) const {
  squares_in(in[0]);
  return {Desc(in[0].shape, in[0].dtype)};
}

void Cholesky::reference(Inputs in, Outputs out) const {
  const auto factorise = [&](const PlainMatrix& a, int64_t position) {
    PlainMatrix factor(a.rows, a.rows);
    for (int64_t row = 0; row < a.rows; ++row) {
      for (int64_t column = 0; column <= row; ++column) {
        double rest = a(row, column);
        for (int64_t i = 0; i < column; ++i) rest -= factor(row, i) * factor(column, i);
        if (row == column && !(rest > 0))
          refuse_indefinite(MatrixBatch(in[0].shape).batch, position, row + 1);
        factor(row, column) = row == column ? std::sqrt(rest) : rest / factor(column, column);
      }
    }
    put_at(out[0], position, (options.upper ? factor.transposed() : factor).elements);
  };
  for_finite_matrices(in[0], out, factorise, options.upper ? mirrored_upper : mirrored);
}

// As in PyTorch it is symmetric, since only such changes keep `a` so.
Arrays Cholesky::gradient(const GradientArgs& args) const {
  const auto as_lower = [&](const NDArray& x) {
    return options.upper ? transposed_matrices(x) : x;
  };
  const NDArray upper = transposed_matrices(as_lower(args.outputs[0]));
  const NDArray product = matmul(upper, as_lower(args.output_gradients[0]));
  const NDArray middle = (tril(product) + transposed_matrices(tril(product, -1))) / 2;
  return {solve(upper, transposed_matrices(solve(upper, middle)))};
}

Rounding Cholesky::rounding(Inputs in) const {
  return conditioned(in[0], false, options.upper ? mirrored_upper : mirrored);
}

Descs Qr::infer(DescSpan in) const {
  const MatrixBatch a = matrices_in(in[0]);
  const int64_t inner = mode == QrMode::complete ? a.rows : a.diagonal();
  return {Desc(a.batch.joined({a.rows, inner}), in[0].dtype),
          Desc(a.batch.joined({inner, a.columns}), in[0].dtype)};
}

void Qr::reference(Inputs in, Outputs out) const {
  const int64_t inner = out[0].shape.back();
  for_finite_matrices(in[0], out, [&](PlainMatrix& a, int64_t position) {
    put_at(out[0], position, triangulate(a, inner).elements);
    a.elements.resize(inner * a.columns);
    put_at(out[1], position, a.elements);
  });
}

Rounding Qr::rounding(Inputs in) const {
  // The first columns alone decide the reflections.
  return conditioned(in[0], false, [](PlainMatrix a) {
    const int64_t count = std::min(a.rows, a.columns);
    a = a.transposed();
    a.rows = count;
    a.elements.resize(count * a.columns);
    return a;
  });
}

Descs Eigh::infer(DescSpan in) const {
  const MatrixBatch a = squares_in(in[0]);
  return {Desc(a.batch.joined({a.rows}), in[0].dtype), Desc(in[0].shape, in[0].dtype)};
}

void Eigh::reference(Inputs in, Outputs out) const {
  const auto decompose = [&](PlainMatrix& a, int64_t position) {
    // Singular values fall, and eigenvalues rise.
    for (double& element : a.elements) element = -element;
    const double shift = make_definite(a);
    PlainSvd parts(a);
    for (int64_t i = 0; i < a.rows; ++i) {
      parts.s[i] = shift - parts.s[i];
      if (points_backwards(&parts.v(0, i), a.rows, a.rows)) negate_column(parts.v, i);
    }
    put_at(out[0], position, parts.s);
    put_at(out[1], position, parts.v.elements);
  };
  for_finite_matrices(in[0], out, decompose, mirrored);
}

Rounding Eigh::rounding(Inputs in) const {
  return conditioned(in[0], true, [](PlainMatrix a) {
    a = mirrored(a);
    make_definite(a);
    return a;
  });
}

Descs Svd::infer(DescSpan in) const {
  const MatrixBatch a = matrices_in(in[0]);
  const auto each = [&](const Shape& shape) { return Desc(a.batch.joined(shape), in[0].dtype); };
  return {each({a.rows, a.diagonal()}), each({a.diagonal()}), each({a.diagonal(), a.columns})};
}

void Svd::reference(Inputs in, Outputs out) const {
  for_finite_matrices(in[0], out, [&](const PlainMatrix& a, int64_t position) {
    PlainSvd parts(a);
    for (int64_t i = 0; i < parts.u.columns; ++i) {
      if (!points_backwards(&parts.u(0, i), a.rows, parts.u.columns)) continue;
      negate_column(parts.u, i);
      negate_column(parts.v, i);
    }
    put_at(out[0], position, parts.u.elements);
    put_at(out[1], position, parts.s);
    put_at(out[2], position, parts.v.transposed().elements);
  });
}

Rounding Svd::rounding(Inputs in) const { return conditioned(in[0], true); }

NDArray solve(const NDArray& a, const NDArray& b, const Output& out) {
  return apply(Solve{}, {a, b}, out);
}

NDArray inv(const NDArray& a) {
  return under_name("inv", [&] {
    squares_in(Desc(a.shape(), a.dtype()));
    return solve(a, identity_for(a));
  });
}

NDArray det(const NDArray& a, const Output& out) { return apply(Det{}, {a}, out); }

SlogdetResult slogdet(const NDArray& a) {
  const Arrays results = apply_all(Slogdet{}, {a});
  return {results[0], results[1]};
}

NDArray cholesky(const NDArray& a, const CholeskyOptions& options, const Output& out) {
  return apply(Cholesky{options}, {a}, out);
}

QrResult qr(const NDArray& a, QrMode mode) {
  const Arrays results = apply_all(Qr{mode}, {a});
  return {results[0], results[1]};
}

EighResult eigh(const NDArray& a) {
  const Arrays results = apply_all(Eigh{}, {a});
  return {results[0], results[1]};
}

NDArray eigvalsh(const NDArray& a) {
  if (!may_need_gradient(a)) return apply_all(Eigh{}, {a}, {{}, Request::skip})[0];
  const EighResult parts = eigh(a.detach());
  return with_slope_of_forms(parts.eigenvalues, parts.eigenvectors, a, parts.eigenvectors);
}

SvdResult svd(const NDArray& a, const SvdOptions& options) {
  const Arrays parts = apply_all(Svd{}, {a});
  if (!options.full_matrices) return {parts[0], parts[1], parts[2]};
  return {completed(parts[0]), parts[1],
          transposed_matrices(completed(transposed_matrices(parts[2])))};
}

NDArray svdvals(const NDArray& a) {
  if (!may_need_gradient(a)) return apply_all(Svd{}, {a}, {Request::skip, {}, Request::skip})[1];
  const Arrays parts = apply_all(Svd{}, {a.detach()});
  return with_slope_of_forms(parts[1], parts[0], a, transposed_matrices(parts[2]));
}

}  // namespace tenon
