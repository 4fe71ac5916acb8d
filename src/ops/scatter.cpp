#include "ops/scatter.hpp"

#include "core/function_ref.hpp"
#include "ops/checks.hpp"
#include "runtime/dispatch/apply.hpp"
#include "tenon/creation.hpp"
#include "tenon/ops/binary.hpp"
#include "tenon/ops/views.hpp"

namespace tenon {
namespace {

Descs infer_scatter(const Selection& selection, DescSpan in) {
  require_index_dtype(in[1], "indices");
  require_same_dtype(in[2], "updates", in[0], "x");
  require_shape(in[2], "updates", selection.result);
  return {Desc(in[0].shape, in[0].dtype)};
}

void scatter_values(const Selection& selection, ScatterReduction reduction, Inputs in,
                    const Values& y) {
  const std::vector<int64_t> to = selection.positions(in[1]);
  for (int64_t i = 0; i < y.size; ++i) y.copy(i, in[0], i);
  with_wide_type(y, [&]<class T>() {
    for (int64_t i = 0; i < in[2].size; ++i) {
      T& element = y.as<T>()[to[i]];
      element = scattered(reduction, element, in[2].as<T>()[i]);
    }
  });
}

/// At worst, all `updates` that could reach an element do.
Rounding scatter_rounding(ScatterReduction reduction, int64_t updates, Inputs in) {
  const auto terms = static_cast<double>(updates + 1);
  if (reduction == ScatterReduction::add) return Rounding::of_sum(terms, in[2]);
  return {.terms = reduction == ScatterReduction::multiply ? terms : 1};
}

/// The gradients of a scatter, from a way to `read` and to `write` at the call's indices.
Arrays scatter_gradient(
    ScatterReduction reduction, const GradientArgs& args,
    FunctionRef<NDArray(const NDArray& x)> read,
    FunctionRef<NDArray(const NDArray& x, const NDArray& updates, ScatterReduction)> write) {
  const NDArray& x = args.inputs[0];
  const NDArray& updates = args.inputs[2];
  const NDArray& dy = args.output_gradients[0];
  const DType dtype = dy.dtype();
  switch (reduction) {
    case ScatterReduction::add: return {dy, {}, read(dy)};
    case ScatterReduction::none: {
      const Shape& shape = args.input_descs[2].shape;
      const NDArray dx = args.wanted[0] ? write(dy, zeros(shape, dtype), reduction) : NDArray();
      if (!args.wanted[2]) return {dx};
      const NDArray turns = reshape(sized::arange(shape.product()), shape);
      const NDArray stays =
          equal(read(write(zeros(dy.shape(), DType::i64), turns, reduction)), turns);
      return {dx, {}, where(stays, read(dy), 0)};
    }
    case ScatterReduction::multiply: {
      // Each update's gradient has the product of the others, which must not divide by a zero.
      const NDArray is_zero = equal(updates, 0);
      const NDArray factors = where(is_zero, 1, updates);
      const NDArray own_zeros = is_zero.astype(DType::i64);
      const NDArray all_zeros =
          read(write(zeros(x.shape(), DType::i64), own_zeros, ScatterReduction::add));
      const NDArray others = read(write(dy * x, factors, reduction)) / factors;
      return {write(dy, updates, reduction), {}, where(equal(all_zeros, own_zeros), others, 0)};
    }
    default: {
      // Equal extremes share the gradient.
      const NDArray y = write(x, updates, reduction);
      const NDArray x_wins = equal(x, y).astype(dtype);
      const NDArray update_wins = equal(updates, read(y)).astype(dtype);
      const NDArray share = dy / write(x_wins, update_wins, ScatterReduction::add);
      return {share * x_wins, {}, read(share) * update_wins};
    }
  }
}

}  // namespace

Descs ScatterElements::infer(DescSpan in) const {
  return infer_scatter(selection(in[0].shape, in[1].shape), in);
}

void ScatterElements::reference(Inputs in, Outputs out) const {
  scatter_values(selection(in[0].shape, in[1].shape), reduction, in, out[0]);
}

Arrays ScatterElements::gradient(const GradientArgs& args) const {
  const NDArray& indices = args.inputs[1];
  return scatter_gradient(
      reduction, args, [&](const NDArray& x) { return gather_elements(x, indices, axis); },
      [&](const NDArray& x, const NDArray& updates, ScatterReduction how) {
        return apply(ScatterElements{axis, how}, {x, indices, updates});
      });
}

Rounding ScatterElements::rounding(Inputs in) const {
  return scatter_rounding(reduction, in[1].shape[normalize_axis(axis, in[1].rank())], in);
}

Descs ScatterNd::infer(DescSpan in) const {
  return infer_scatter(selection(in[0].shape, in[1].shape), in);
}

void ScatterNd::reference(Inputs in, Outputs out) const {
  scatter_values(selection(in[0].shape, in[1].shape), reduction, in, out[0]);
}

Arrays ScatterNd::gradient(const GradientArgs& args) const {
  const NDArray& indices = args.inputs[1];
  return scatter_gradient(
      reduction, args, [&](const NDArray& x) { return gather_nd(x, indices, batch_axes); },
      [&](const NDArray& x, const NDArray& updates, ScatterReduction how) {
        return apply(ScatterNd{batch_axes, how}, {x, indices, updates});
      });
}

Rounding ScatterNd::rounding(Inputs in) const {
  return scatter_rounding(reduction, selection(in[0].shape, in[1].shape).picks.product(), in);
}

NDArray scatter_elements(const NDArray& x, const NDArray& indices, const NDArray& updates,
                         const ScatterOptions& options, const Output& out) {
  return apply(ScatterElements{options.axis, options.reduction}, {x, indices, updates}, out);
}

NDArray scatter_nd(const NDArray& x, const NDArray& indices, const NDArray& updates,
                   ScatterReduction reduction, const Output& out) {
  return apply(ScatterNd{0, reduction}, {x, indices, updates}, out);
}

}  // namespace tenon
