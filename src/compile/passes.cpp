#include "compile/passes.hpp"

#include "compile/passes/lower_precision.hpp"
#include "compile/passes/widen_halves.hpp"
#include "tenon/compile.hpp"

namespace tenon {

void optimize(Graph& graph, const CompileOptions& options) {
  keep_in_f32(graph, options.keep_f32);
  if (!options.fuse) return lower_precision(graph);
  const auto run = [&](NDArray (*pass)(Graph&, const Node&)) { graph.rewrite(pass); };
  run(simplify);
  run(recognize_activation);
  run(recognize_norm);
  run(recognize_softmax);
  if (!options.exact_nan) run(recognize_attention);
  widen_halves(graph);
  run(prefer_unsigned);
  run(keep_bytes);
  run(block_layers);
  run(quantize_layers);
  run(fuse_quantized);
  run(matmul_to_linear);
  run(hoist_above_transpose);
  run(fold_padding);
  run(fold_scale_and_shift);
  run(pool_before_pointwise);
  run(merge_projections);
  run(fuse_residual);
  if (!options.exact_nan) run(fuse_activation);
  if (!options.exact_nan) run(deconv_to_conv);
  run(simplify);
  lower_precision(graph);
  if (!options.exact_nan) run(fuse_chain);
}

}  // namespace tenon
