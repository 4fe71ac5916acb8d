#pragma once

#include "compile/layouts.hpp"
#include "compile/program.hpp"

namespace tenon {

/// The values that should be written in a given place, so that nothing need copy them there: the
/// graph's outputs, and the parts and results of concatenations.
using Placement = std::unordered_map<const Value*, Place>;

/// Adds the regions for those to `program`, and gives the place of each output too.
Placement place_values(const Graph& graph, const LayoutChoice& layouts, bool joins_in_place,
                       Program& program, std::vector<Place>& outputs);

/// A new region of the arena that holds `desc`.
Place add_temporary(Program& program, const Desc& desc);

/// Where each part of a concatenation lies, if its result lies at `whole`.
std::vector<Place> places_of_parts(const Node& concat, const Place& whole);

}  // namespace tenon
