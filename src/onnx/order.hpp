#pragma once

#include "onnx/syntax.hpp"

namespace tenon::onnx {

/// Puts each node after those that it depends on, otherwise keeping their order, and finds the
/// graph's outer names. Throws FileError for a cycle or a name that is defined twice.
void order_nodes(Graph& graph);

}  // namespace tenon::onnx
