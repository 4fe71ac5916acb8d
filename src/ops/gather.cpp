#include "ops/gather.hpp"

#include "ops/checks.hpp"
#include "ops/scatter.hpp"
#include "runtime/dispatch/apply.hpp"
#include "tenon/creation.hpp"

namespace tenon {
namespace {

template <class T>
Descs infer_gather(const T& op, DescSpan in) {
  require_index_dtype(in[1], "indices");
  return {Desc(op.selection(in[0].shape, in[1].shape).result, in[0].dtype)};
}

template <class T>
void gather_values(const T& op, Inputs in, Outputs out) {
  const std::vector<int64_t> from = op.selection(in[0].shape, in[1].shape).positions(in[1]);
  for (int64_t i = 0; i < out[0].size; ++i) out[0].copy(i, in[0], from[i]);
}

/// Adds the output's gradient to zeros, with the scatter that mirrors the gather.
template <class Scatter>
Arrays scatter_gradient(const Scatter& adding, const GradientArgs& args) {
  const Desc& x = args.input_descs[0];
  return {apply(adding, {zeros(x.shape, x.dtype), args.inputs[1], args.output_gradients[0]},
                Request::in_place)};
}

}  // namespace

Descs Gather::infer(DescSpan in) const { return infer_gather(*this, in); }
Descs GatherElements::infer(DescSpan in) const { return infer_gather(*this, in); }
Descs GatherNd::infer(DescSpan in) const { return infer_gather(*this, in); }

void Gather::reference(Inputs in, Outputs out) const { gather_values(*this, in, out); }
void GatherElements::reference(Inputs in, Outputs out) const { gather_values(*this, in, out); }
void GatherNd::reference(Inputs in, Outputs out) const { gather_values(*this, in, out); }

Arrays Gather::gradient(const GradientArgs& args) const {
  const Shape& x = args.input_descs[0].shape;
  const GatherBackward backward{axis, x[normalize_axis(axis, x.size())]};
  return {apply(backward, {args.output_gradients[0], args.inputs[1]})};
}

Arrays GatherElements::gradient(const GradientArgs& args) const {
  return scatter_gradient(ScatterElements{axis, ScatterReduction::add}, args);
}

Arrays GatherNd::gradient(const GradientArgs& args) const {
  return scatter_gradient(ScatterNd{batch_axes, ScatterReduction::add}, args);
}

Descs GatherBackward::infer(DescSpan in) const {
  const Shape& dy = in[0].shape;
  const Shape& indices = in[1].shape;
  require_floating(in[0], "dy");
  require_index_dtype(in[1], "indices");
  require_rank(in[0], "dy", indices.size(), max_rank);
  const size_t along = normalize_axis(axis, dy.size() - indices.size() + 1);
  const Desc dx(dy.slice(0, along).joined({size}).joined(dy.slice(along + indices.size())),
                in[0].dtype);
  require_shape(in[0], "dy", Selection::of_slices(dx.shape, indices, axis).result);
  return {dx};
}

void GatherBackward::reference(Inputs in, Outputs out) const {
  const std::vector<int64_t> to =
      Selection::of_slices(out[0].shape, in[1].shape, axis).positions(in[1]);
  for (int64_t i = 0; i < in[0].size; ++i) out[0][to[i]] += in[0][i];
}

Rounding GatherBackward::rounding(Inputs in) const {
  return Rounding::of_sum(static_cast<double>(in[1].size), in[0]);
}

NDArray gather(const NDArray& x, const NDArray& indices, int64_t axis, const Output& out) {
  return apply(Gather{axis}, {x, indices}, out);
}

NDArray gather_elements(const NDArray& x, const NDArray& indices, int64_t axis, const Output& out) {
  return apply(GatherElements{axis}, {x, indices}, out);
}

NDArray gather_nd(const NDArray& x, const NDArray& indices, int64_t batch_axes, const Output& out) {
  return apply(GatherNd{batch_axes}, {x, indices}, out);
}

}  // namespace tenon
