#include "ops/conv_backward.hpp"

#include "ops/checks.hpp"
#include "ops/layer_gradients.hpp"
#include "runtime/dispatch/apply.hpp"

namespace tenon {

void add_conv_transposed(const ConvGeometry& geometry, const Values& y, const Values& weight,
                         const Values& x) {
  for_each_run(geometry, [&](const ConvRun& run) {
    const double factor = weight[run.weight];
    for (int64_t i = 0; i < run.count; ++i) x[run.x + i * run.x_step] += y[run.y + i] * factor;
  });
}

Descs ConvBackwardData::infer(DescSpan in) const {
  require_floating(in[0], "dy");
  require_same_dtype(in[1], "weight", in[0], "dy");
  const Desc x(x_shape, in[0].dtype);
  require_shape(in[0], "dy", geometry(in).output_shape());
  return {x};
}

void ConvBackwardData::reference(Inputs in, Outputs out) const {
  add_conv_transposed({x_shape, in[1].shape, options}, in[0], in[1], out[0]);
}

Rounding ConvBackwardData::rounding(Inputs in) const {
  const double terms = ConvGeometry(x_shape, in[1].shape, options).transposed_terms();
  return Rounding::of_products(terms, in[0], in[1]);
}

double ConvBackwardData::flops(DescSpan in, DescSpan /*out*/) const {
  return 2 * geometry(in).multiply_adds();
}

Descs ConvBackwardWeights::infer(DescSpan in) const {
  require_floating(in[1], "x");
  require_same_dtype(in[0], "dy", in[1], "x");
  const Desc weight(weight_shape, in[0].dtype);
  require_shape(in[0], "dy", geometry(in).output_shape());
  return {weight, Desc({weight_shape[0]}, in[0].dtype)};
}

void ConvBackwardWeights::reference(Inputs in, Outputs out) const {
  const Values& dy = in[0];
  const Values& x = in[1];
  const ConvGeometry sizes(x.shape, weight_shape, options);
  for_each_run(sizes, [&](const ConvRun& run) {
    double sum = 0;
    for (int64_t i = 0; i < run.count; ++i) sum += x[run.x + i * run.x_step] * dy[run.y + i];
    out[0][run.weight] += sum;
  });
  const int64_t pixels = sizes.output.product();
  for (int64_t i = 0; i < dy.size; ++i) {
    out[1][i / pixels % sizes.out_channels] += dy[i];
  }
}

Rounding ConvBackwardWeights::rounding(Inputs in) const {
  const double terms = 1.0 * in[0].shape[0] * in[0].shape.slice(2).product();
  const Rounding of_weight = Rounding::of_products(terms, in[0], in[1]);
  const Rounding of_bias = Rounding::of_sum(terms, in[0]);
  return of_weight.magnitude > of_bias.magnitude ? of_weight : of_bias;
}

double ConvBackwardWeights::flops(DescSpan in, DescSpan /*out*/) const {
  return 2 * geometry(in).multiply_adds();
}

LayerGradients conv_backward(const NDArray& dy, const NDArray& x, const NDArray& weight,
                             const ConvOptions& options, const LayerGradientOutputs& out) {
  const LayerArrays in =
      begin_backward("conv_backward", OpOf(Conv{options, {}}), 1, {x, weight, dy}, out);
  LayerGradients gradients{out.x.array, out.weight.array, out.bias.array};
  if (is_wanted(out.weight) || is_wanted(out.bias)) {
    const Arrays both = apply_all(ConvBackwardWeights{options, weight.shape()}, {in.dy, in.x},
                                  {out.weight, out.bias});
    gradients.weight = both[0];
    gradients.bias = both[1];
  }
  if (is_wanted(out.x)) {
    gradients.x = apply(ConvBackwardData{options, x.shape()}, {in.dy, in.weight}, out.x);
  }
  return gradients;
}

}  // namespace tenon
