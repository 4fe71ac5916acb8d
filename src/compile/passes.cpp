#include "compile/passes.hpp"

#include "compile/passes/lower_precision.hpp"
#include "compile/passes/widen_halves.hpp"
#include "compile/training/differentiate.hpp"
#include "tenon/compile.hpp"

namespace tenon {

void optimize(Graph& graph, const CompileOptions& options) {
  keep_in_f32(graph, options.keep_f32);
  if (!options.fuse || has_inner_targets(graph)) differentiate(graph);
  const bool awaits_gradients = has_gradients_to_find(graph);
  if (!awaits_gradients) drop_aliases(graph, !options.fuse);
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
  // The operators that were recognised have faster gradients than their parts, and those that the
  // later passes make have none.
  if (awaits_gradients) {
    differentiate(graph);
    drop_aliases(graph, false);
    run(simplify);
  }
  if (graph.trains()) run(fuse_gradients);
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
  fuse_elementwise(graph);
  drop_aliases(graph, true);
}

}  // namespace tenon
