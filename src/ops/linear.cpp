#include "ops/linear.hpp"

#include "ops/checks.hpp"
#include "ops/layer_gradients.hpp"
#include "runtime/dispatch/apply.hpp"
#include "tenon/ops/linear.hpp"
#include "tenon/ops/reduce.hpp"
#include "tenon/ops/views.hpp"

namespace tenon {
namespace {

NDArray as_rows(const NDArray& x) {
  return reshape(x, {x.shape().slice(0, x.rank() - 1).product(), x.shape().back()});
}

/// Reads x only for the weight's gradient, and the weight only for that of x.
LayerGradients linear_gradients(const LayerArrays& in, const LayerGradientOutputs& out) {
  LayerGradients gradients{out.x.array, out.weight.array, out.bias.array};
  if (is_wanted(out.x)) gradients.x = matmul(in.dy, in.weight, out.x);
  if (!is_wanted(out.weight) && !is_wanted(out.bias)) return gradients;

  const NDArray rows = as_rows(in.dy);
  if (is_wanted(out.weight)) gradients.weight = matmul(transpose(rows), as_rows(in.x), out.weight);
  if (is_wanted(out.bias)) gradients.bias = sum(rows, {.axes = {0}}, out.bias);
  return gradients;
}

}  // namespace

Descs Linear::infer(DescSpan in) const {
  const Desc& x = in[0];
  const Desc& weight = in[1];
  require_floating(x, "x");
  require_rank(x, "x", 1, max_rank);
  require_rank(weight, "weight", 2, 2);
  require_same_dtype(weight, "weight", x, "x");
  require(x.shape.back() == weight.shape[1], "weight ", weight.shape, " needs ", weight.shape[1],
          " input features, but x ", x.shape, " has ", x.shape.back());
  Shape y = x.shape;
  y.back() = weight.shape[0];
  require_epilogue(in, y, y.back());
  return {Desc(y, x.dtype)};
}

void Linear::reference(Inputs in, Outputs out) const {
  const int64_t features = in[1].shape[0];
  const int64_t terms = in[1].shape[1];
  for (int64_t position = 0; position < out[0].size; ++position) {
    const int64_t feature = position % features;
    const double* x = in[0].as<double>() + position / features * terms;
    const double* weight = in[1].as<double>() + feature * terms;
    double sum = in[2] ? in[2][feature] : 0;
    for (int64_t k = 0; k < terms; ++k) sum += x[k] * weight[k];
    out[0][position] = sum;
  }
  finish_output(out[0], in[3], activation);
}

Arrays Linear::gradient(const GradientArgs& args) const {
  return layer_gradient(args, activation, [](const LayerArrays& in, const auto& out) {
    return linear_gradients(in, out);
  });
}

Rounding Linear::rounding(Inputs in) const {
  return layer_rounding(in[1].shape[1], in, activation);
}

double Linear::flops(DescSpan in, DescSpan out) const {
  return 2.0 * out[0].size() * in[1].shape[1];
}

NDArray linear(const NDArray& x, const NDArray& weight, const NDArray& bias, const Output& out) {
  return apply(Linear{}, {x, weight, bias}, out);
}

LayerGradients linear_backward(const NDArray& dy, const NDArray& x, const NDArray& weight,
                               const LayerGradientOutputs& out) {
  const LayerArrays in =
      begin_backward("linear_backward", OpOf(Linear{}), -1, {x, weight, dy}, out);
  return linear_gradients(in, out);
}

}  // namespace tenon
