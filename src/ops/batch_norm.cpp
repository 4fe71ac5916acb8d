#include "ops/batch_norm.hpp"

#include "core/elements.hpp"
#include "ops/checks.hpp"
#include "runtime/dispatch/apply.hpp"
#include "runtime/dispatch/kernel.hpp"
#include "tenon/ops/binary.hpp"
#include "tenon/ops/unary.hpp"

namespace tenon {
namespace {

/// Inputs 3 and 4 of all three operators.
Moments given_moments(Inputs in, bool frozen) {
  Moments moments = Moments::given(in[3], in[4]);
  moments.frozen = frozen;
  return moments;
}

double blended(double running, double batch, double momentum) {
  return (1 - momentum) * running + momentum * batch;
}

double unbiased(double variance, int64_t count) {
  return variance * static_cast<double>(count) / static_cast<double>(count - 1);
}

/// Adds the gradients of frozen statistics, which follow from those of bias and scale.
void differentiate_statistics(const GradientArgs& args, const NormGradients& gradients,
                              double epsilon, Arrays& results) {
  const DType dtype = gradients.scale.dtype();
  const NDArray& scale = args.inputs[1];
  const auto scaled = [&](const NDArray& value) { return scale.defined() ? value * scale : value; };
  const NDArray spread = args.inputs[4].astype(dtype) + epsilon;
  results[3] = (scaled(gradients.bias) / sqrt(spread) * -1.0).astype(args.input_descs[3].dtype);
  results[4] = (scaled(gradients.scale) / spread * -0.5).astype(args.input_descs[4].dtype);
}

}  // namespace

Descs BatchNorm::infer(DescSpan in) const {
  const NormGeometry sizes = geometry(in[0].shape);
  const Desc y = infer_norm(sizes, in[0], in[1], in[2]);
  require_parameter(sizes, in[3], "mean", in[0]);
  require_parameter(sizes, in[4], "variance", in[0]);
  return {y};
}

void BatchNorm::reference(Inputs in, Outputs out) const {
  normalize(geometry(in[0].shape), given_moments(in, true), in[0], in[1], in[2], out[0]);
  finish_output(out[0], {}, activation);
}

Arrays BatchNorm::gradient(const GradientArgs& args) const {
  require<Unsupported>(!activation, "a fused activation has no gradient");
  const Arrays& in = args.inputs;
  const bool of_statistics = args.wanted[3] || args.wanted[4];
  const NormGradients gradients = batch_norm_backward(
      args.output_gradients[0], in[0], in[1], in[3], in[4], {.axis = axis, .epsilon = epsilon},
      of_statistics ? NormGradientOutputs{} : wanted_gradients(args));
  Arrays results = input_gradients(args, gradients);
  if (of_statistics) differentiate_statistics(args, gradients, epsilon, results);
  return results;
}

Rounding BatchNorm::rounding(Inputs in) const {
  return rounding_of_norm(geometry(in[0].shape), given_moments(in, true), in[0], in[1]);
}

template <class T>
void BatchNormTraining::update_running(const NormGeometry& sizes, const Buffers& buffers) const {
  if (buffers.in<T>(3) == nullptr) return;
  const int64_t count = sizes.set_size();
  for (int64_t c = 0; c < sizes.channels; ++c) {
    const double variance = unbiased(buffers.out<T>(2)[c], count);
    buffers.out<T>(3)[c] =
        static_cast<T>(blended(buffers.in<T>(3)[c], buffers.out<T>(1)[c], options.momentum));
    buffers.out<T>(4)[c] = static_cast<T>(blended(buffers.in<T>(4)[c], variance, options.momentum));
  }
}

template void BatchNormTraining::update_running<float>(const NormGeometry&, const Buffers&) const;
template void BatchNormTraining::update_running<double>(const NormGeometry&, const Buffers&) const;

Descs BatchNormTraining::infer(DescSpan in) const {
  const Desc& x = in[0];
  const NormGeometry sizes = geometry(x.shape);
  const Desc y = infer_norm(sizes, x, in[1], in[2]);
  require(sizes.set_size() != 1, "each channel of x ", x.shape,
          " has one value, but a variance needs more");
  require(options.momentum >= 0 && options.momentum <= 1, "momentum must be in [0, 1], but is ",
          options.momentum);
  require(in[3].present == in[4].present,
          "give both running_mean and running_variance, or neither");
  require_parameter(sizes, in[3], "running_mean", x);
  require_parameter(sizes, in[4], "running_variance", x);
  const Desc statistic(sizes.parameter_shape, is_half(x.dtype) ? DType::f32 : x.dtype);
  if (!in[3]) return {y, statistic, statistic};
  return {y, statistic, statistic, statistic.with(in[3].dtype), statistic.with(in[4].dtype)};
}

void BatchNormTraining::reference(Inputs in, Outputs out) const {
  const NormGeometry sizes = geometry(in[0].shape);
  const Moments moments = Moments::measure(sizes, in[0]);
  normalize(sizes, moments, in[0], in[1], in[2], out[0]);
  const int64_t count = sizes.set_size();
  const double momentum = options.momentum;
  for (int64_t c = 0; c < sizes.channels; ++c) {
    out[1][c] = moments.mean[c];
    out[2][c] = moments.variance[c];
    if (!in[3]) continue;
    out[3][c] = count == 0 ? in[3][c] : blended(in[3][c], moments.mean[c], momentum);
    out[4][c] =
        count == 0 ? in[4][c] : blended(in[4][c], unbiased(moments.variance[c], count), momentum);
  }
}

Arrays BatchNormTraining::gradient(const GradientArgs& args) const {
  return input_gradients(
      args, batch_norm_training_backward(args.output_gradients[0], args.inputs[0], args.inputs[1],
                                         args.outputs[1], args.outputs[2], options,
                                         wanted_gradients(args)));
}

Rounding BatchNormTraining::rounding(Inputs in) const {
  const NormGeometry sizes = geometry(in[0].shape);
  return rounding_of_norm(sizes, Moments::measure(sizes, in[0]), in[0], in[1]);
}

Descs BatchNormBackward::infer(DescSpan in) const {
  const NormGeometry sizes = geometry(in[1].shape);
  require_parameter(sizes, in[3], "mean", in[1]);
  require_parameter(sizes, in[4], "variance", in[1]);
  return infer_norm_backward(sizes, in);
}

void BatchNormBackward::reference(Inputs in, Outputs out) const {
  normalize_backward(geometry(in[1].shape), given_moments(in, !training), in, out);
}

Rounding BatchNormBackward::rounding(Inputs in) const {
  return rounding_of_norm_backward(geometry(in[1].shape), given_moments(in, !training), in);
}

NDArray batch_norm(const NDArray& x, const NDArray& scale, const NDArray& bias, const NDArray& mean,
                   const NDArray& variance, const BatchNormOptions& options, const Output& out) {
  return apply(BatchNorm{options.epsilon, options.axis}, {x, scale, bias, mean, variance}, out);
}

BatchNormResult batch_norm_training(const NDArray& x, const NDArray& scale, const NDArray& bias,
                                    const NDArray& running_mean, const NDArray& running_variance,
                                    const BatchNormOptions& options, const Output& out) {
  std::vector<Output> outputs{out};
  if (running_mean.defined()) outputs = {out, {}, {}, running_mean, running_variance};
  const Arrays results = apply_all(BatchNormTraining{options},
                                   {x, scale, bias, running_mean, running_variance}, outputs);
  return {results[0], results[1], results[2]};
}

NormGradients batch_norm_backward(const NDArray& dy, const NDArray& x, const NDArray& scale,
                                  const NDArray& mean, const NDArray& variance,
                                  const BatchNormOptions& options, const NormGradientOutputs& out) {
  const BatchNormBackward op{options.epsilon, options.axis, false};
  return dispatch_norm_backward(OpOf(op), {dy, x, scale, mean, variance}, out);
}

NormGradients batch_norm_training_backward(const NDArray& dy, const NDArray& x,
                                           const NDArray& scale, const NDArray& mean,
                                           const NDArray& variance, const BatchNormOptions& options,
                                           const NormGradientOutputs& out) {
  const BatchNormBackward op{options.epsilon, options.axis, true};
  return dispatch_norm_backward(OpOf(op), {dy, x, scale, mean, variance}, out);
}

}  // namespace tenon
