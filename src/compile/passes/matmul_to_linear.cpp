#include "compile/passes.hpp"
#include "ops/matmul.hpp"
#include "tenon/ops/linear.hpp"
#include "tenon/ops/views.hpp"

namespace tenon {

NDArray matmul_to_linear(Graph& graph, const Node& node) {
  if (!node.op->is(Matmul::names)) return {};
  Value* const matrix = node.inputs[1];
  if (!matrix->constant || matrix->desc.rank() != 2 || !is_floating(matrix->desc.dtype)) return {};
  return linear(graph.array(node.inputs[0]), transpose(graph.array(matrix)));
}

}  // namespace tenon
