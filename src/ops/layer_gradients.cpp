#include "ops/layer_gradients.hpp"

#include "core/array.hpp"
#include "ops/checks.hpp"

namespace tenon {
namespace {

void check_output(const Output& out, std::string_view role, const Shape& shape, DType dtype) {
  if (!is_wanted(out)) return;
  if (!out.array.defined()) {
    require(out.request == Request::write, "the request for ", role, " needs an array");
    return;
  }
  const Desc desc(out.array.shape(), out.array.dtype());
  require_shape(desc, role, shape);
  require_dtype(desc, role, dtype);
  require_writable(out.array);
}

/// A placeholder has no storage, and can be written only while it has no views.
bool may_alias(const NDArray& output, const NDArray& input) {
  const auto& traced = inside(output).traced;
  return traced || inside(input).traced ? traced == inside(input).traced
                                        : output.shares_storage(input);
}

}  // namespace

LayerArrays begin_backward(std::string_view pass, const Op& forward, int64_t bias_axis,
                           LayerArrays arrays, const LayerGradientOutputs& out) {
  try {
    require(arrays.x.defined() && arrays.weight.defined() && arrays.dy.defined(),
            "dy, x and weight are all required");
    const Descs in{desc_of(arrays.x), desc_of(arrays.weight), {}, {}};
    const Desc y = forward.infer(in)[0];
    const Desc dy = desc_of(arrays.dy);
    require_shape(dy, "dy", y.shape);
    require_dtype(dy, "dy", y.dtype);
    check_output(out.x, "dx", in[0].shape, y.dtype);
    check_output(out.weight, "dweight", in[1].shape, y.dtype);
    check_output(out.bias, "dbias", {arrays.dy.size(bias_axis)}, y.dtype);
  } catch (...) {
    rethrow_within(pass);
  }
  for (NDArray* input : {&arrays.x, &arrays.weight, &arrays.dy}) {
    for (const Output* to : {&out.x, &out.weight, &out.bias}) {
      const bool writes = is_wanted(*to) && to->array.defined();
      if (writes && may_alias(to->array, *input)) *input = input->copy();
    }
  }
  return arrays;
}

Arrays layer_gradient(
    const GradientArgs& args, const Activation& activation,
    FunctionRef<LayerGradients(const LayerArrays&, const LayerGradientOutputs&)> backward) {
  require<Unsupported>(!activation, "a fused activation has no gradient; apply it separately");
  const auto request = [&](size_t input) {
    return input < args.wanted.size() && args.wanted[input] ? Request::write : Request::skip;
  };
  const NDArray& dy = args.output_gradients[0];
  const LayerGradients gradients =
      backward({args.inputs[0], args.inputs[1], dy}, {request(0), request(1), request(2)});
  Arrays all{gradients.x, gradients.weight, gradients.bias};
  if (request(3) == Request::write) all.push_back(dy);
  return all;
}

void require_epilogue(DescSpan in, const Shape& y, int64_t channels) {
  require_same_dtype(in[2], "bias", in[0], "x");
  require_shape(in[2], "bias", {channels});
  require_same_dtype(in[3], "residual", in[0], "x");
  require_shape(in[3], "residual", y);
}

Rounding layer_rounding(double terms, Inputs in, const Activation& activation) {
  Rounding allowed = Rounding::of_products(terms + 1, in[0], in[1]);
  // A curved activation computes with numbers near 1, however small its result is.
  using enum Activation::Kind;
  const Activation::Kind kind = activation.kind;
  const bool is_curved = activation && kind != relu && kind != leaky_relu && kind != clip;
  allowed.magnitude += largest_magnitude(in[2]) + largest_magnitude(in[3]) + (is_curved ? 1 : 0);
  return allowed;
}

}  // namespace tenon
