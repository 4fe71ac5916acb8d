#pragma once

#include "compile/graph.hpp"

namespace tenon {

/// Where the CPU cannot multiply f16 or bf16, has calls on them compute in f32 and hand that on, so
/// that the fusions and kernels of f32 apply. A value that a comparison, a cast or a step that
/// jumps reads is still rounded, for all its readers.
void widen_halves(Graph& graph);

}  // namespace tenon
