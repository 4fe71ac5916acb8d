#include "ops/matmul.hpp"

#include <numeric>

#include "backends/native/matmul/long_gemm.hpp"
#include "backends/native/team/team.hpp"
#include "core/parallel.hpp"
#include "core/shapes.hpp"
#include "ops/linear.hpp"
#include "runtime/dispatch/registry.hpp"

namespace tenon::native {
namespace {

template <class T>
Operand<T> operand(const T* data, const Matrices& matrices) {
  return {data, matrices.row_stride, matrices.column_stride};
}

void require_blas_matrices(const Matrices& matrices) {
  require_blas_sizes(
      {matrices.rows, matrices.columns, matrices.row_stride, matrices.column_stride});
}

/// A batch of products; with fewer products than threads, each is cut into `parts`.
template <class T>
struct Products {
  void operator()(const Buffers& buffers) const {
    const GemmSize size{y.rows, y.columns, a.columns};
    parallel(threads, [&](int thread, int team) {
      const Share share = share_of(batch.product() * parts, thread, team);
      for (int64_t task = share.begin; task < share.end; ++task) {
        const Dims index = index_at(task / parts, batch);
        const GemmBlock block = block_of(size, task % parts, parts);
        const T* left = buffers.in<T>(0) + offset_of(index, a.batch_strides);
        const T* right = buffers.in<T>(1) + offset_of(index, b.batch_strides);
        T* result = buffers.out<T>() + offset_of(index, y.batch_strides);
        long_gemm(block.size, operand(left, a).from(block.row, 0),
                  operand(right, b).from(0, block.column),
                  result + block.row * y.row_stride + block.column, y.row_stride);
      }
    });
  }

  Shape batch;
  Matrices a;
  Matrices b;
  Matrices y;
  int threads;
  int parts;
};

Kernel prepare_matmul(const Matmul& op, const Call& call) {
  const bool is_double = call.require_reals() == DType::f64;
  const MatmulOperands operands = op.geometry(call.inputs).operands(call.inputs, call.outputs[0]);
  const auto& [a, b, y] = operands.matrices;
  for (const Matrices& matrices : operands.matrices) require_blas_matrices(matrices);

  Kernel kernel = call.row_major_kernel("gemm");
  kernel.inputs[0].desc = operands.descs[0];
  kernel.inputs[1].desc = operands.descs[1];
  kernel.outputs[0].desc = operands.descs[2];
  const int threads = threads_for(call, op.flops(call.inputs, call.outputs) / 2);
  const int64_t items = operands.batch.product();
  const int parts = items >= 4 * threads ? 1 : threads / std::gcd<int64_t>(items, threads);
  if (is_double)
    kernel.run = Products<double>{operands.batch, a, b, y, threads, parts};
  else
    kernel.run = Products<float>{operands.batch, a, b, y, threads, parts};
  return kernel;
}

struct GemmLayer {
  template <class T>
  void run(const Buffers& buffers) const {
    for_each_part(threads, [&](int part) {
      const GemmBlock block = block_of(size, part, threads);
      long_gemm(block.size, Operand<T>{buffers.in<T>(0), size.terms}.from(block.row, 0),
                operand(buffers.in<T>(1), weight).from(0, block.column),
                buffers.out<T>() + block.row * size.columns + block.column, size.columns);
      const Share rows{block.row, block.row + block.size.rows};
      const Share columns{block.column, block.column + block.size.columns};
      finish_layer<T>(buffers, activation, size.columns, rows, columns);
    });
  }

  GemmSize size;
  Matrices weight;  ///< [terms, columns].
  Activation activation;
  int threads;
};

Kernel prepare_linear(const Linear& op, const Call& call) {
  const bool is_double = call.require_reals() == DType::f64;
  Kernel kernel = call.row_major_kernel("gemm");
  KernelInput& weight = kernel.inputs[1];
  const Desc& given = call.inputs[1];
  if (!given.layout.is_blocked() && matrix_of(given).suits_gemm()) weight.desc = given;
  weight.is_weight = true;

  const Matrices matrix = matrix_of(weight.desc).transposed();
  const GemmSize size{call.outputs[0].size() / matrix.columns, matrix.columns, matrix.rows};
  require_blas_matrices(matrix);
  require_blas_sizes({size.rows});
  const GemmLayer layer{size, matrix, op.activation, threads_for(call, size.multiply_adds())};
  kernel.run = [layer, is_double](const Buffers& buffers) {
    if (is_double)
      layer.run<double>(buffers);
    else
      layer.run<float>(buffers);
  };
  return kernel;
}

}  // namespace

void implement_matmul(Registry& registry) {
  registry.implement(Backend::native, prepare_linear);
  registry.implement(Backend::native, prepare_matmul);
}

}  // namespace tenon::native
