#pragma once

#include "compile/graph.hpp"

namespace tenon {

/// Whether a gradient passes from this output of a node to its inputs, given that it has one.
bool passes_gradient(const Node& node, size_t output);

/// Finds the results of a traced function that need gradients, and gives the graph a second half
/// for those that can have them.
void plan_backward_half(Graph& graph);

/// Whether it has a `Gradients` node, and one with a target that a pass might look through.
bool has_gradients_to_find(const Graph& graph);
bool has_inner_targets(const Graph& graph);

/// Replaces each `Gradients` node with the calls that the operators' gradients make.
void differentiate(Graph& graph);

/// Drops the aliases: only those that stop gradients, or all.
void drop_aliases(Graph& graph, bool all);

}  // namespace tenon
