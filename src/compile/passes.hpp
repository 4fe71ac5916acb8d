#pragma once

#include "compile/graph.hpp"

// Each pass is a Graph::Rule in a file of its own under passes/.

namespace tenon {

struct CompileOptions;

/// Drops views, copies and choices that change nothing, and merges views of views.
NDArray simplify(Graph& graph, const Node& node);

/// Spelled-out GELU, SiLU and hard-swish.
NDArray recognize_activation(Graph& graph, const Node& node);

/// Spelled-out layer norm and RMS norm.
NDArray recognize_norm(Graph& graph, const Node& node);

/// Spelled-out softmax and log-softmax.
NDArray recognize_softmax(Graph& graph, const Node& node);

/// softmax(q k^T * scale + mask) v. A fully masked row becomes zeros where it was NaN.
NDArray recognize_attention(Graph& graph, const Node& node);

/// Values that are quantised to i8 and back become u8, which kernels read without a copy.
NDArray prefer_unsigned(Graph& graph, const Node& node);

/// Views, pooling, sums and concatenations between a dequantise and a quantise work on bytes.
NDArray keep_bytes(Graph& graph, const Node& node);

/// A fixed matrix that is dequantised in blocks, or from four bits, stays packed for its layer or
/// its gather. On few rows, one that is cast from halves stays in those.
NDArray block_layers(Graph& graph, const Node& node);

/// Saves passes over a weight's gradient: its transpose, its sum with a few rows, and its clipping.
NDArray fuse_gradients(Graph& graph, const Node& node);

/// A layer on dequantised operands takes their bytes; on few rows, those of its weight suffice.
NDArray quantize_layers(Graph& graph, const Node& node);

/// Scale, bias, residual, activation, a final quantise and a quantised sum go into the quantised
/// layer before.
NDArray fuse_quantized(Graph& graph, const Node& node);

/// A product with a fixed matrix becomes a linear layer, whose weight is packed once.
NDArray matmul_to_linear(Graph& graph, const Node& node);

/// Moves arithmetic in front of a transpose, where a linear layer can absorb it.
NDArray hoist_above_transpose(Graph& graph, const Node& node);

/// Zero padding joins that of the convolution after it.
NDArray fold_padding(Graph& graph, const Node& node);

/// Batch norm, and scales and shifts per channel, go into the weights of the layer before.
NDArray fold_scale_and_shift(Graph& graph, const Node& node);

/// The projections of one input that feed an attention become one linear layer.
NDArray merge_projections(Graph& graph, const Node& node);

/// A sum goes into the layer that makes one operand, or into the layer norm that takes it.
NDArray fuse_residual(Graph& graph, const Node& node);

/// An activation goes into the layer or batch norm before it. It may then drop a NaN.
NDArray fuse_activation(Graph& graph, const Node& node);

/// An average commutes with a pointwise convolution, which then has fewer pixels.
NDArray pool_before_pointwise(Graph& graph, const Node& node);

/// A deconvolution along one axis becomes a convolution, which needs no pass to add up its parts.
NDArray deconv_to_conv(Graph& graph, const Node& node);

/// Joins convolutions, norms and pools into a Chain wherever a backend has a kernel for it.
NDArray fuse_chain(Graph& graph, const Node& node);

/// Elementwise calls of one shape, whose results only they read, become one FusedElementwise. It is
/// no rule, since it must know all readers of a result.
void fuse_elementwise(Graph& graph);

/// Runs the passes that the options allow, in order.
void optimize(Graph& graph, const CompileOptions& options);

}  // namespace tenon
