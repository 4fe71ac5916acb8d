#pragma once

#include "compile/graph.hpp"

namespace tenon {

/// Marks the calls with these names, or in scopes with these names, as f32. Throws if a name fits
/// none. It comes before the fusions, which pass the mark on.
void keep_in_f32(Graph& graph, const std::vector<std::string>& names);

/// The same for the calls of an inner function, which lie in `scope`. A name need fit none, since
/// calls on constants were folded.
void keep_in_f32(std::span<Node* const> nodes, const std::vector<std::string>& names,
                 const std::string& scope);

/// Applies the rule of runtime/dispatch/precision.hpp to the nodes whose settings ask for bf16.
/// Every value keeps its dtype for the readers that need it, the graph's outputs among them.
void lower_precision(Graph& graph);

}  // namespace tenon
