#include "ops/layer_norm.hpp"

#include <algorithm>

#include "core/array.hpp"
#include "ops/checks.hpp"
#include "runtime/dispatch/apply.hpp"
#include "tenon/ops/binary.hpp"

namespace tenon {
namespace {

/// x + residual, held in `storage`; x itself if there is no residual.
Values with_residual(const Values& x, const Values& residual, std::vector<double>& storage) {
  if (!residual) return x;
  for (int64_t i = 0; i < x.size; ++i) storage.push_back(x[i] + residual[i]);
  Values sum = x;
  sum.data = storage.data();
  return sum;
}

void forward(const NormGeometry& geometry, const Values& x, const Values& scale, const Values& bias,
             const Values& y) {
  normalize(geometry, Moments::measure(geometry, x), x, scale, bias, y);
}

void backward(const NormGeometry& geometry, Inputs in, Outputs out) {
  normalize_backward(geometry, Moments::measure(geometry, in[1]), in, out);
}

Rounding forward_rounding(const NormGeometry& geometry, const Values& x, const Values& scale) {
  return rounding_of_norm(geometry, Moments::measure(geometry, x), x, scale);
}

Rounding backward_rounding(const NormGeometry& geometry, Inputs in) {
  return rounding_of_norm_backward(geometry, Moments::measure(geometry, in[1]), in);
}

}  // namespace

Descs LayerNorm::infer(DescSpan in) const {
  require_shape(in[3], "residual", in[0].shape);
  require_same_dtype(in[3], "residual", in[0], "x");
  return {infer_norm(geometry(in[0].shape), in[0], in[1], in[2])};
}

void LayerNorm::reference(Inputs in, Outputs out) const {
  std::vector<double> sum;
  forward(geometry(in[0].shape), with_residual(in[0], in[3], sum), in[1], in[2], out[0]);
}

Arrays LayerNorm::gradient(const GradientArgs& args) const {
  const Arrays& in = args.inputs;
  NormGradientOutputs requests = wanted_gradients(args);
  if (args.wanted[3]) requests.x = Request::write;
  const NormGradients gradients = layer_norm_backward(
      args.output_gradients[0], in[3].defined() ? in[0] + in[3] : in[0], in[1], options, requests);
  Arrays results = input_gradients(args, gradients);
  if (args.wanted[3]) results[3] = gradients.x;
  return results;
}

Rounding LayerNorm::rounding(Inputs in) const {
  std::vector<double> sum;
  return forward_rounding(geometry(in[0].shape), with_residual(in[0], in[3], sum), in[1]);
}

Descs LayerNormBackward::infer(DescSpan in) const {
  return infer_norm_backward(geometry(in[1].shape), in);
}

void LayerNormBackward::reference(Inputs in, Outputs out) const {
  backward(geometry(in[1].shape), in, out);
}

Rounding LayerNormBackward::rounding(Inputs in) const {
  return backward_rounding(geometry(in[1].shape), in);
}

Descs RmsNorm::infer(DescSpan in) const {
  return {infer_norm(geometry(in[0].shape), in[0], in[1], {})};
}

void RmsNorm::reference(Inputs in, Outputs out) const {
  forward(geometry(in[0].shape), in[0], in[1], {}, out[0]);
}

Arrays RmsNorm::gradient(const GradientArgs& args) const {
  return input_gradients(args, rms_norm_backward(args.output_gradients[0], args.inputs[0],
                                                 args.inputs[1], options, wanted_gradients(args)));
}

Rounding RmsNorm::rounding(Inputs in) const {
  return forward_rounding(geometry(in[0].shape), in[0], in[1]);
}

Descs RmsNormBackward::infer(DescSpan in) const {
  Descs outputs = infer_norm_backward(geometry(in[1].shape), in);
  outputs.pop_back();
  return outputs;
}

void RmsNormBackward::reference(Inputs in, Outputs out) const {
  backward(geometry(in[1].shape), in, out);
}

Rounding RmsNormBackward::rounding(Inputs in) const {
  return backward_rounding(geometry(in[1].shape), in);
}

Descs GroupNorm::infer(DescSpan in) const {
  return {infer_norm(geometry(in[0].shape), in[0], in[1], in[2])};
}

void GroupNorm::reference(Inputs in, Outputs out) const {
  forward(geometry(in[0].shape), in[0], in[1], in[2], out[0]);
}

Arrays GroupNorm::gradient(const GradientArgs& args) const {
  return input_gradients(
      args, group_norm_backward(args.output_gradients[0], args.inputs[0], args.inputs[1], options,
                                wanted_gradients(args)));
}

Rounding GroupNorm::rounding(Inputs in) const {
  return forward_rounding(geometry(in[0].shape), in[0], in[1]);
}

Descs GroupNormBackward::infer(DescSpan in) const {
  return infer_norm_backward(geometry(in[1].shape), in);
}

void GroupNormBackward::reference(Inputs in, Outputs out) const {
  backward(geometry(in[1].shape), in, out);
}

Rounding GroupNormBackward::rounding(Inputs in) const {
  return backward_rounding(geometry(in[1].shape), in);
}

NDArray layer_norm(const NDArray& x, const NDArray& scale, const NDArray& bias,
                   const LayerNormOptions& options, const Output& out) {
  return apply(LayerNorm{options}, {x, scale, bias}, out);
}

NormGradients layer_norm_backward(const NDArray& dy, const NDArray& x, const NDArray& scale,
                                  const LayerNormOptions& options, const NormGradientOutputs& out) {
  return dispatch_norm_backward(OpOf(LayerNormBackward{options}), {dy, x, scale}, out);
}

NDArray rms_norm(const NDArray& x, const NDArray& scale, const LayerNormOptions& options,
                 const Output& out) {
  return apply(RmsNorm{options}, {x, scale}, out);
}

NormGradients rms_norm_backward(const NDArray& dy, const NDArray& x, const NDArray& scale,
                                const LayerNormOptions& options, const NormGradientOutputs& out) {
  return dispatch_norm_backward(OpOf(RmsNormBackward{options}), {dy, x, scale}, out);
}

NDArray group_norm(const NDArray& x, const NDArray& scale, const NDArray& bias,
                   const GroupNormOptions& options, const Output& out) {
  return apply(GroupNorm{options}, {x, scale, bias}, out);
}

NormGradients group_norm_backward(const NDArray& dy, const NDArray& x, const NDArray& scale,
                                  const GroupNormOptions& options, const NormGradientOutputs& out) {
  return dispatch_norm_backward(OpOf(GroupNormBackward{options}), {dy, x, scale}, out);
}

NDArray instance_norm(const NDArray& x, const NDArray& scale, const NDArray& bias,
                      const InstanceNormOptions& options, const Output& out) {
  require(x.rank() >= 3, "instance_norm: x must be [N, C, spatial...], but is ", sample_shape(x));
  return group_norm(x, scale, bias, {std::max<int64_t>(x.size(1), 1), options.epsilon}, out);
}

}  // namespace tenon
