#pragma once

#include "compile/graph.hpp"

namespace tenon {

/// Per node, the positions of some of its inputs.
using Entrances = std::unordered_map<const Node*, std::vector<size_t>>;

/// The places where the caller's data, perhaps normalised, padded or rearranged, first meets a
/// layer or what a layer made. Each such value is listed once.
Entrances find_entrances(const Graph& graph);

}  // namespace tenon
