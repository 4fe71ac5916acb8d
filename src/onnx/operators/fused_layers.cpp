// Layers, activations and norms that ONNX Runtime's optimisers fuse. They are imported as the nodes
// that they replace, which the compiler fuses in its own way.

#include "onnx/operators/named_activations.hpp"
#include "onnx/operators/parts.hpp"
#include "onnx/operators/tables.hpp"
#include "onnx/operators/window.hpp"
#include "tenon/ops/activations.hpp"
#include "tenon/ops/binary.hpp"
#include "tenon/ops/indexing.hpp"
#include "tenon/ops/linear.hpp"
#include "tenon/ops/norm.hpp"
#include "tenon/ops/quantized.hpp"
#include "tenon/ops/reduce.hpp"
#include "tenon/ops/unary.hpp"
#include "tenon/ops/views.hpp"

namespace tenon::onnx {
namespace {

NDArray plus(const NDArray& x, const Call& call, size_t input) {
  return call.has(input) ? x + call[input] : x;
}

NDArray import_biased_gelu(const Call& call) { return gelu(plus(call[0], call, 1)); }
NDArray import_fast_gelu(const Call& call) { return gelu_tanh(plus(call[0], call, 1)); }

NDArray import_quick_gelu(const Call& call) {
  const double alpha = call.node.real("alpha", 1.702F);
  return alpha == 1 ? silu(call[0]) : call[0] * sigmoid(call[0] * alpha);
}

NDArray import_fused_matmul(const Call& call) {
  const auto operand = [&](size_t input, std::string_view transposes,
                           std::string_view moves_batch) {
    NDArray x = call[input];
    // The first axis moves behind those of the batch.
    for (int64_t axis = 0; call.node.flag(moves_batch) && axis + 2 < static_cast<int64_t>(x.rank());
         ++axis)
      x = swap_axes(x, axis, axis + 1);
    return call.node.flag(transposes) && x.rank() > 1 ? swap_axes(x, -2, -1) : x;
  };
  const NDArray y =
      matmul(operand(0, "transA", "transBatchA"), operand(1, "transB", "transBatchB"));
  const double alpha = call.node.real("alpha", 1);
  return alpha == 1 ? y : y * alpha;
}

std::string refuse_activation(const NodeAttributes& node) {
  const std::string name(node.text("activation", ""));
  return name.empty() ? "" : refuse_activations({name});
}

std::string refuse_fused_conv(const NodeAttributes& node) {
  const std::string refusal = refuse_activation(node);
  return refusal.empty() ? refuse_window(node) : refusal;
}

NDArray activated(const NodeAttributes& node, const NDArray& x) {
  const NamedActivation* const activation = NamedActivation::find(node.text("activation", ""));
  if (activation == nullptr) return x;
  // A convolution lists the parameters, and a Gemm names them.
  std::vector<double> parameters = node.reals("activation_params");
  if (parameters.empty())
    parameters.push_back(node.real("activation_alpha", activation->alpha.value_or(0)));
  if (parameters.size() == 1)
    parameters.push_back(
        node.real("activation_beta", node.real("activation_gamma", activation->beta.value_or(0))));
  return activation->apply(x, parameters[0], parameters[1]);
}

NDArray import_fused_conv(const Call& call) {
  return activated(
      call.node, plus(convolved(call.node, "conv", {call[0], call[1], call.optional(2)}), call, 3));
}

NDArray import_fused_gemm(const Call& call) { return activated(call.node, import_gemm(call)); }

LayerNormOptions last_axis(const Call& call) { return {-1, call.node.real("epsilon", 1e-12F)}; }

// The outputs of a norm `y` of `sum`, with the statistics that training would keep.
Arrays skip_outputs(const Call& call, const NDArray& y, const NDArray& sum, bool is_centred) {
  if (!call.wants(1) && !call.wants(2)) return {y, {}, {}, sum};
  const ReduceOptions over{{-1}, true};
  const NDArray centre = mean(sum, over) * (is_centred ? 1 : 0);
  const NDArray variance = mean((sum - centre) * (sum - centre), over);
  return {y, centre, reciprocal(sqrt(variance + last_axis(call).epsilon)), sum};
}

Arrays import_skip_layer_norm(const Call& call) {
  const NDArray sum = plus(call[0], call, 4) + call[1];
  return skip_outputs(call, layer_norm(sum, call[2], call.optional(3), last_axis(call)), sum, true);
}

Arrays import_skip_rms_norm(const Call& call) {
  const NDArray sum = plus(call[0], call, 3) + call[1];
  return skip_outputs(call, rms_norm(sum, call[2], last_axis(call)), sum, false);
}

// Inputs 2 to 6 are the three tables and the norm's parameters. `numbers` is given each, or rows of
// it, with its position.
Arrays embedded(const Call& call, const NDArray& positions,
                const std::function<NDArray(const NDArray&, size_t)>& numbers) {
  check_rank(call[0], "input_ids", 2, 2);
  const auto rows = [&](size_t table, const NDArray& indices) {
    return numbers(gather(call[table], indices), table);
  };
  NDArray sum =
      rows(2, call[0]) + rows(3, positions.defined() ? positions : positions_of(call[0], 1));
  if (call.has(1)) sum = sum + rows(4, call[1]);
  const NDArray mask = call.has(7) ? equal(call[7], 1) : filled_like(call[0], 0, DType::boolean);
  return {layer_norm(sum, numbers(call[5], 5), numbers(call[6], 6), last_axis(call)),
          tenon::sum(mask, {{1}}).astype(DType::i32), sum};
}

Arrays import_embed_layer_norm(const Call& call) {
  Arrays results = embedded(call, call.optional(8),
                            [](const NDArray& x, size_t /*input*/) { return widened(x); });
  for (const size_t output : {0, 2}) results[output] = results[output].astype(call[2].dtype());
  return results;
}

Arrays import_quantized_embed_layer_norm(const Call& call) {
  return embedded(call, {}, [&](const NDArray& x, size_t input) {
    return dequantize_affine(x, call[input + 6], call[input + 11]);
  });
}

constexpr Operator fused_layers_table[] = {
    {"com.microsoft.BiasGelu", rounded_once<import_biased_gelu>},
    {"com.microsoft.EmbedLayerNormalization", import_embed_layer_norm},
    {"com.microsoft.FastGelu", rounded_once<import_fast_gelu>},
    {"com.microsoft.FusedConv", rounded_once<import_fused_conv>, {.refusal = refuse_fused_conv}},
    {"com.microsoft.FusedGemm", rounded_once<import_fused_gemm>, {.refusal = refuse_activation}},
    {"com.microsoft.FusedMatMul", rounded_once<import_fused_matmul>},
    {"com.microsoft.Gelu", unary<gelu>},
    {"com.microsoft.QEmbedLayerNormalization", import_quantized_embed_layer_norm},
    {"com.microsoft.QuickGelu", rounded_once<import_quick_gelu>},
    {"com.microsoft.SkipLayerNormalization", each_rounded_once<import_skip_layer_norm>},
    {"com.microsoft.SkipSimplifiedLayerNormalization", each_rounded_once<import_skip_rms_norm>},
    {"com.microsoft.TransposeMatMul", rounded_once<import_fused_matmul>},
};

}  // namespace

std::span<const Operator> fused_layer_operators() { return fused_layers_table; }

}  // namespace tenon::onnx
