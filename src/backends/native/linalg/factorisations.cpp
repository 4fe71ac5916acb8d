// A row-major matrix is its transpose to LAPACK. Where that serves as well, nothing is turned.

#include <algorithm>
#include <numbers>

#include "backends/native/linalg/batch.hpp"
#include "backends/native/simd/reals.hpp"

// These two bring no LAPACK, so the references run.
#if defined(TENON_BLAS_BLIS) || defined(TENON_BLAS_GENERIC)

namespace tenon::native {
void implement_linalg(Registry& /*registry*/) {}
}  // namespace tenon::native

#else

#include "backends/native/linalg/lapack.hpp"

namespace tenon::native {
namespace {

/// The sizes of a matrix as LAPACK wants them.
struct MatrixSize {
  explicit MatrixSize(const MatrixBatch& a)
      : m(static_cast<int>(a.rows)),
        n(static_cast<int>(a.columns)),
        k(std::min(m, n)),
        size(a.size()) {}

  int64_t cost() const { return 256 + size * k; }

  int m;
  int n;
  int k;
  int64_t size;
};

/// Asks a routine, which gets -1 for the size of its working memory, how much it wants.
template <class T, class Query>
int wanted_work(const Query& query) {
  T size = 0;
  const int asks = -1;
  int info = 0;
  query(&size, &asks, &info);
  // A float may have rounded it down.
  const double enough = std::ceil(size * 1.000001) + 1;
  decline_unless(info == 0 && enough < INT32_MAX, "LAPACK counts in 32 bits");
  return static_cast<int>(enough);
}

void refuse_to_converge(const Shape& /*batch*/, int64_t position, int64_t code) {
  fail<Error>("LAPACK gave up on matrix ", position, " of the batch, with the code ", code);
}

/// Copies a triangle of a square matrix, with zeros in the other, and says whether it is finite.
template <class T>
bool copy_triangle(const T* from, int64_t size, bool is_upper, T* to) {
  std::fill_n(to, size * size, 0);
  for (int64_t row = 0; row < size; ++row) {
    const int64_t first = row * size + (is_upper ? row : 0);
    std::copy_n(from + first, is_upper ? size - row : row + 1, to + first);
  }
  return are_finite(to, size * size);
}

template <class T>
void negate_vector(T* vector, int64_t count, int64_t step) {
  for (int64_t i = 0; i < count; ++i) vector[i * step] = -vector[i * step];
}

/// Up to this size, a call of LAPACK takes longer than its arithmetic.
constexpr int small_matrix = 8;

/// As getrf: the factors L and U in place of a, and the rows that were exchanged, counted from 1.
template <class T>
void factorise_lu(T* a, int n, int* pivots) {
  int info = 0;
  if (n > small_matrix) return Lapack<T>::getrf(&n, &n, a, &n, pivots, &info);
  const int64_t size = n;
  for (int top = 0; top < n; ++top) {
    T* const column = a + top * size;
    int pivot = top;
    for (int row = top + 1; row < n; ++row)
      pivot = std::abs(column[row]) > std::abs(column[pivot]) ? row : pivot;
    pivots[top] = pivot + 1;
    for (T* each = a; each < a + size * size; each += size) std::swap(each[top], each[pivot]);
    for (int row = top + 1; row < n && column[top] != 0; ++row) {
      column[row] /= column[top];
      for (T* later = column + size; later < a + size * size; later += size)
        later[row] -= column[row] * later[top];
    }
  }
}

/// Solves for the row-major columns of x, in place, with the factors of a small matrix.
template <class T>
void substitute(const T* factors, int64_t n, const int* pivots, T* x, int64_t columns) {
  for (int64_t row = 0; row < n; ++row) {
    for (int64_t i = 0; i < columns; ++i)
      std::swap(x[row * columns + i], x[(pivots[row] - 1) * columns + i]);
  }
  const auto take_off = [&](int64_t row, int64_t known) {
    for (int64_t i = 0; i < columns; ++i)
      x[row * columns + i] -= factors[known * n + row] * x[known * columns + i];
  };
  for (int64_t row = 1; row < n; ++row) {
    for (int64_t known = 0; known < row; ++known) take_off(row, known);
  }
  for (int64_t row = n; row-- > 0;) {
    for (int64_t known = row + 1; known < n; ++known) take_off(row, known);
    for (int64_t i = 0; i < columns; ++i) x[row * columns + i] /= factors[row * n + row];
  }
}

template <class T>
Kernel prepare_solve(const Solve& op, const Call& call) {
  const Equations equations(call.inputs[0].shape, call.inputs[1].shape);
  const MatrixSize a(equations.left), b(equations.right);
  const auto run = [=](MatrixTask& task) {
    const T* const left =
        task.buffers.in<T>(0) + equations.source(equations.left, task.position) * a.size;
    const T* const right =
        task.buffers.in<T>(1) + equations.source(equations.right, task.position) * b.size;
    if (!are_finite(left, a.size)) return not_finite;
    T* const factors = task.take<T>(a.size);
    T* const x = task.take<T>(b.size);
    int* const pivots = task.take<int>(a.n);
    write_transpose(left, a.n, a.n, a.n, factors);
    factorise_lu(factors, a.n, pivots);
    const auto at = [&](int64_t row, int64_t column) { return factors[column * a.n + row]; };
    if (has_vanishing_pivot(a.n, dtype_of<T>(), at)) return op.nan_if_singular ? not_finite : 1;
    if (a.n <= small_matrix) {
      std::copy_n(right, b.size, task.out<T>(0));
      substitute(factors, a.n, pivots, task.out<T>(0), b.n);
    } else {
      int info = 0;
      write_transpose(right, b.m, b.n, b.n, x);
      Lapack<T>::getrs("N", &a.n, &b.n, factors, &a.n, pivots, x, &a.n, &info, 1);
      write_transpose(x, b.n, b.m, b.m, task.out<T>(0));
    }
    if (!are_finite(right, b.size)) spoil_columns(right, equations.right, task.out<T>(0));
    return 0;
  };
  return batch_kernel(
      call, {equations.batch, (a.size + b.size + a.n) * sizeof(T), a.cost() + a.size * b.n, run,
             [](const Shape& batch, int64_t position, int64_t /*code*/) {
               refuse_singular(batch, position);
             }});
}

template <class T, class Op>
Kernel prepare_determinant(const Op& /*op*/, const Call& call) {
  const MatrixBatch matrices(call.inputs[0].shape);
  const MatrixSize a(matrices);
  const auto run = [=, gives_logarithm = call.outputs.size() == 2](MatrixTask& task) {
    const T* const matrix = task.buffers.in<T>(0) + task.position * a.size;
    if (!are_finite(matrix, a.size)) return not_finite;
    T* const factors = task.take<T>(a.size);
    int* const pivots = task.take<int>(a.n);
    // In the order of `solve`, so that the two agree on what is singular.
    write_transpose(matrix, a.n, a.n, a.n, factors);
    factorise_lu(factors, a.n, pivots);
    // The exponent is kept apart, so that nothing overflows on the way.
    double fraction = 1;
    int exponent = 0;
    for (int64_t i = 0; i < a.n; ++i) {
      int more = 0;
      fraction = std::frexp(fraction * factors[i * a.n + i] * (pivots[i] == i + 1 ? 1 : -1), &more);
      exponent += more;
    }
    if (!gives_logarithm) {
      *task.out<T>(0) = static_cast<T>(std::ldexp(fraction, exponent));
      return 0;
    }
    *task.out<T>(0) = static_cast<T>((fraction > 0) - (fraction < 0));
    *task.out<T>(1) = static_cast<T>(std::log(std::abs(fraction)) + exponent * std::numbers::ln2);
    return 0;
  };
  return batch_kernel(
      call, {matrices.batch, (a.size + a.n) * sizeof(T), a.cost(), run, refuse_to_converge});
}

template <class T>
Kernel prepare_cholesky(const Cholesky& op, const Call& call) {
  const MatrixBatch matrices(call.inputs[0].shape);
  const MatrixSize a(matrices);
  const auto run = [=, is_upper = op.options.upper](MatrixTask& task) {
    T* const factor = task.out<T>(0);
    if (!copy_triangle(task.buffers.in<T>(0) + task.position * a.size, a.n, is_upper, factor))
      return not_finite;
    int info = 0;
    Lapack<T>::potrf(is_upper ? "L" : "U", &a.n, factor, &a.n, &info, 1);
    return info;
  };
  return batch_kernel(call, {matrices.batch, 0, a.cost(), run, refuse_indefinite});
}

template <class T>
Kernel prepare_qr(const Qr& /*op*/, const Call& call) {
  const MatrixBatch matrices(call.inputs[0].shape);
  const MatrixSize a(matrices);
  const auto inner = static_cast<int>(call.outputs[0].shape.back());
  const int64_t room = a.m * int64_t{std::max(a.n, inner)};
  const int work_size =
      std::max(wanted_work<T>([&](T* work, const int* size, int* info) {
                 Lapack<T>::geqrf(&a.m, &a.n, work, &a.m, work, work, size, info);
               }),
               wanted_work<T>([&](T* work, const int* size, int* info) {
                 Lapack<T>::orgqr(&a.m, &inner, &a.k, work, &a.m, work, work, size, info);
               }));
  const auto run = [=](MatrixTask& task) {
    const T* const matrix = task.buffers.in<T>(0) + task.position * a.size;
    if (!are_finite(matrix, a.size)) return not_finite;
    T* const factors = task.take<T>(room);
    T* const scales = task.take<T>(a.k);
    T* const work = task.take<T>(work_size);
    write_transpose(matrix, a.m, a.n, a.n, factors);
    int info = 0;
    Lapack<T>::geqrf(&a.m, &a.n, factors, &a.m, scales, work, &work_size, &info);
    T* const r = task.out<T>(1);
    write_transpose(factors, a.n, inner, a.m, r);
    for (int64_t row = 1; row < inner; ++row)
      std::fill_n(r + row * a.n, std::min<int64_t>(row, a.n), 0);
    Lapack<T>::orgqr(&a.m, &inner, &a.k, factors, &a.m, scales, work, &work_size, &info);
    write_transpose(factors, inner, a.m, a.m, task.out<T>(0));
    return info;
  };
  return batch_kernel(call, {matrices.batch, (room + a.k + work_size) * sizeof(T), a.cost(), run,
                             refuse_to_converge});
}

template <class T>
Kernel prepare_eigh(const Eigh& /*op*/, const Call& call) {
  const MatrixBatch matrices(call.inputs[0].shape);
  const MatrixSize a(matrices);
  const char* const job = call.wanted[1] ? "V" : "N";
  int integer_count = 0;
  const int work_size = wanted_work<T>([&](T* work, const int* size, int* info) {
    Lapack<T>::syevd(job, "U", &a.n, work, &a.n, work, work, size, &integer_count, size, info, 1,
                     1);
  });
  const auto run = [=](MatrixTask& task) {
    T* const vectors = task.take<T>(a.size);
    if (!copy_triangle(task.buffers.in<T>(0) + task.position * a.size, a.n, false, vectors))
      return not_finite;
    T* const values = task.out<T>(0) != nullptr ? task.out<T>(0) : task.take<T>(a.n);
    T* const work = task.take<T>(work_size);
    int info = 0;
    Lapack<T>::syevd(job, "U", &a.n, vectors, &a.n, values, work, &work_size,
                     task.take<int>(integer_count), &integer_count, &info, 1, 1);
    if (task.out<T>(1) == nullptr) return info;
    for (T* vector = vectors; vector < vectors + a.size; vector += a.n) {
      if (points_backwards(vector, a.n, 1)) negate_vector(vector, a.n, 1);
    }
    write_transpose(vectors, a.n, a.n, a.n, task.out<T>(1));
    return info;
  };
  const size_t bytes = (a.size + a.n + work_size + integer_count) * sizeof(T);
  return batch_kernel(call, {matrices.batch, bytes, 8 * a.cost(), run, refuse_to_converge}, true);
}

template <class T>
Kernel prepare_svd(const Svd& /*op*/, const Call& call) {
  const MatrixBatch matrices(call.inputs[0].shape);
  const MatrixSize a(matrices);
  const bool gives_vectors = call.wanted[0] || call.wanted[2];
  const char* const job = gives_vectors ? "S" : "N";
  // The transpose has the same vectors, with the left ones on the right.
  const auto decompose = [=](T* matrix, T* u, T* s, T* vh, T* work, const int* size, int* integers,
                             int* info) {
    Lapack<T>::gesdd(job, &a.n, &a.m, matrix, &a.n, s, vh, &a.n, u, &a.k, work, size, integers,
                     info, 1);
  };
  const int work_size = wanted_work<T>([&](T* work, const int* size, int* info) {
    int integer = 0;
    decompose(work, work, work, work, work, size, &integer, info);
  });
  const auto run = [=](MatrixTask& task) {
    const T* const given = task.buffers.in<T>(0) + task.position * a.size;
    if (!are_finite(given, a.size)) return not_finite;
    T* const matrix = task.take<T>(a.size);
    std::copy_n(given, a.size, matrix);
    T* const u = gives_vectors ? task.out<T>(0) : matrix;
    T* const vh = gives_vectors ? task.out<T>(2) : matrix;
    T* const work = task.take<T>(work_size);
    int info = 0;
    decompose(matrix, u, task.out<T>(1), vh, work, &work_size, task.take<int>(8 * int64_t{a.k}),
              &info);
    for (int64_t i = 0; gives_vectors && i < a.k; ++i) {
      if (!points_backwards(u + i, a.m, a.k)) continue;
      negate_vector(u + i, a.m, a.k);
      negate_vector(vh + i * a.n, a.n, 1);
    }
    return info;
  };
  const size_t bytes = (a.size + work_size + 8 * int64_t{a.k}) * sizeof(T);
  Kernel kernel =
      batch_kernel(call, {matrices.batch, bytes, 16 * a.cost(), run, refuse_to_converge},
                   !gives_vectors && call.wanted[1]);
  kernel.error_gain = 8;  // Its iteration stops within a hundred roundings.
  return kernel;
}

}  // namespace

void implement_linalg(Registry& registry) {
  offer_for_reals<prepare_solve<float>, prepare_solve<double> >(registry);
  offer_for_reals<prepare_determinant<float, Det>, prepare_determinant<double, Det> >(registry);
  offer_for_reals<prepare_determinant<float, Slogdet>, prepare_determinant<double, Slogdet> >(
      registry);
  offer_for_reals<prepare_cholesky<float>, prepare_cholesky<double> >(registry);
  offer_for_reals<prepare_qr<float>, prepare_qr<double> >(registry);
  offer_for_reals<prepare_eigh<float>, prepare_eigh<double> >(registry);
  offer_for_reals<prepare_svd<float>, prepare_svd<double> >(registry);
}

}  // namespace tenon::native

#endif
