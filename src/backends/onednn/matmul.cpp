#include "ops/matmul.hpp"

#include "backends/onednn/mapping.hpp"
#include "backends/onednn/sums.hpp"
#include "core/parallel.hpp"
#include "core/shapes.hpp"
#include "ops/linear.hpp"

namespace tenon::onednn {
namespace {

/// To oneDNN, matrices that repeat along an axis have size 1 there.
MemoryDesc describe_matrices(const Matrices& matrices, Shape shape, DType dtype) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (matrices.batch_strides[axis] == 0) shape[axis] = 1;
  }
  const Dims strides = matrices.batch_strides.joined({matrices.row_stride, matrices.column_stride});
  Desc desc(shape.joined({matrices.rows, matrices.columns}), dtype, {strides});
  if (desc.is_row_major()) desc.layout = Layout::row_major(desc.shape);
  return describe(desc);
}

/// Declines the BLAS-like fallback, which allocates on every call and is no faster than ours.
Kernel unless_generic(Kernel kernel) {
  decline_unless(!kernel.name.starts_with("gemm"), "has only the generic ", kernel.name);
  return kernel;
}

/// oneDNN sums a product of matrices in blocks, but not one with a vector.
void require_short_products(int64_t rows, int64_t terms, int64_t columns, DType dtype) {
  const bool has_vector = rows == 1 || columns == 1;
  require_short_sums(terms, dtype,
                     has_vector ? SumLimit{1 << 15, 1 << 17} : SumLimit{1 << 18, 1 << 20});
}

Kernel prepare_matmul(const Matmul& op, const Call& call) {
  const DType dtype = call.inputs[0].dtype;
  require_fast_floats(dtype);
  const MatmulOperands operands = op.geometry(call.inputs).operands(call.inputs, call.outputs[0]);
  const auto& [a, b, y] = operands.matrices;
  require_short_products(y.rows, a.columns, y.columns, dtype);
  for (size_t axis = 0; axis < operands.batch.size(); ++axis) {
    decline_unless(operands.batch[axis] == 1 || a.batch_strides[axis] + b.batch_strides[axis] > 0,
                   "cannot repeat both operands along one axis");
  }
  const ThreadGuard threads(one_or_all_threads(call, op.flops(call.inputs, call.outputs) / 2));
  const dnnl::matmul::primitive_desc descriptor(
      engine(), describe_matrices(a, operands.batch, dtype),
      describe_matrices(b, operands.batch, dtype), describe_matrices(y, operands.batch, dtype),
      default_attributes());

  Mapping mapping(call);
  mapping.input(DNNL_ARG_SRC, 0, descriptor.src_desc(), operands.descs[0].layout);
  mapping.input(DNNL_ARG_WEIGHTS, 1, descriptor.weights_desc(), operands.descs[1].layout);
  mapping.output(DNNL_ARG_DST, 0, descriptor.dst_desc(), operands.descs[2].layout);
  return unless_generic(mapping.kernel(descriptor));
}

Kernel prepare_linear(const Linear& op, const Call& call) {
  const Desc& x = call.inputs[0];
  const Desc& weight = call.inputs[1];
  const Shape& y = call.outputs[0].shape;
  require_fast_floats(x.dtype);
  const int64_t features = weight.shape[0];
  const int64_t terms = weight.shape[1];
  const int64_t rows = x.size() / terms;
  require_short_products(rows, terms, features, x.dtype);
  decline_slow_bf16_layer(call, rows);
  // The weight is packed straight from either order, with no row-major copy in between.
  const Layout transposed = Layout::ordered(weight.shape, {1, 0});
  const Layout order = weight.has_layout(transposed) ? transposed : Layout::row_major(weight.shape);
  const MemoryDesc plain =
      describe({{terms, features}, x.dtype, {{order.strides[1], order.strides[0]}}});

  const ThreadGuard threads(one_or_all_threads(call, op.flops(call.inputs, call.outputs) / 2));
  const dnnl::matmul::primitive_desc descriptor(
      engine(), describe({rows, terms}, x.dtype), describe_any({terms, features}, x.dtype),
      call.inputs[2] ? describe({1, features}, x.dtype) : MemoryDesc(),
      describe({rows, features}, x.dtype),
      epilogue_attributes(call.inputs[3].present, op.activation));

  Mapping mapping(call);
  mapping.input(DNNL_ARG_SRC, 0, descriptor.src_desc(), Layout::row_major(x.shape));
  mapping.weight(DNNL_ARG_WEIGHTS, 1, descriptor.weights_desc(), plain).desc.layout = order;
  mapping.input(DNNL_ARG_BIAS, 2, descriptor.bias_desc(), Layout::row_major({features}));
  mapping.output(DNNL_ARG_DST, 0, descriptor.dst_desc(), Layout::row_major(y));
  mapping.addend(3);
  Kernel kernel = mapping.kernel(descriptor);
  guard_epilogue(kernel, call, op.activation);
  return kernel;
}

}  // namespace

void implement_matmul(Registry& registry) {
  implement<Linear, prepare_linear>(registry);
  implement<Matmul, prepare_matmul>(registry);
}

}  // namespace tenon::onednn
