#pragma once

#include "core/function_ref.hpp"
#include "ops/epilogue.hpp"
#include "runtime/operator/op.hpp"
#include "tenon/ops/layer_gradients.hpp"

// What linear layers, convolutions and deconvolutions share in their backward passes.

namespace tenon {

/// The arrays that a backward pass reads.
struct LayerArrays {
  NDArray x;
  NDArray weight;
  NDArray dy;
};

/// Makes a pass of several calls behave as one. Throws, under the name `pass`, unless the arrays
/// suit `forward` and the outputs suit them; copies each array that an output would overwrite.
LayerArrays begin_backward(std::string_view pass, const Op& forward, int64_t bias_axis,
                           LayerArrays arrays, const LayerGradientOutputs& out);

inline bool is_wanted(const Output& out) { return out.request != Request::skip; }

/// The `gradient` of a layer with the inputs "x weight bias? residual?", given its backward pass.
Arrays layer_gradient(
    const GradientArgs& args, const Activation& activation,
    FunctionRef<LayerGradients(const LayerArrays&, const LayerGradientOutputs&)> backward);

/// For `infer`: the checks on the bias and residual of a layer whose result is `y`.
void require_epilogue(DescSpan in, const Shape& y, int64_t channels);

/// For `rounding`: that of a layer that sums `terms` products, a bias and a residual.
Rounding layer_rounding(double terms, Inputs in, const Activation& activation);

}  // namespace tenon
