#include "compile/placement.hpp"

#include "core/shapes.hpp"
#include "ops/concat.hpp"

namespace tenon {
namespace {

size_t axis_of(const Node& concat) {
  return normalize_axis(concat.op->as<Concat>()->axis, concat.output()->desc.rank());
}

bool can_be_placed(const Value* value, const Placement& placement) {
  return value->producer != nullptr && !value->producer->op->is_view() && value->desc.size() > 0 &&
         !placement.contains(value);
}

/// A later concatenation may have put the parts side by side already, as in a dense block.
std::optional<Place> joined_already(const Node& concat, const Placement& placement) {
  const auto first = placement.find(concat.inputs[0]);
  if (first == placement.end()) return std::nullopt;
  Place whole = first->second;
  whole.desc.shape = concat.output()->shape();
  if (whole.desc.overlaps_itself()) return std::nullopt;
  const std::vector<Place> wanted = places_of_parts(concat, whole);
  for (size_t i = 0; i < wanted.size(); ++i) {
    const auto part = placement.find(concat.inputs[i]);
    if (part == placement.end() || part->second != wanted[i]) return std::nullopt;
  }
  return whole;
}

}  // namespace

Place add_temporary(Program& program, const Desc& desc) {
  program.regions.push_back({Region::Kind::arena, 0, desc.span_bytes()});
  return {program.regions.size() - 1, 0, desc};
}

std::vector<Place> places_of_parts(const Node& concat, const Place& whole) {
  const size_t axis = axis_of(concat);
  std::vector<Place> places;
  Place next = whole;
  for (const Value* part : concat.inputs) {
    next.desc.shape = part->shape();
    places.push_back(next);
    next.offset +=
        part->shape()[axis] * whole.desc.layout.strides[axis] * size_of(whole.desc.dtype);
  }
  return places;
}

Placement place_values(const Graph& graph, const LayoutChoice& layouts, bool joins_in_place,
                       Program& program, std::vector<Place>& outputs) {
  Placement placement;
  for (const Value* value : graph.outputs()) {
    const Desc desc(value->shape(), value->desc.dtype);
    program.regions.push_back({Region::Kind::output, outputs.size(), desc.span_bytes()});
    program.outputs.push_back(desc);
    outputs.push_back({program.regions.size() - 1, 0, desc});
    if (can_be_placed(value, placement)) placement[value] = outputs.back();
  }

  // From the last to the first, so that a result has its place before its parts get theirs.
  for (size_t i = graph.nodes().size(); joins_in_place && i-- > 0;) {
    const Node& node = *graph.nodes()[i];
    if (node.op->as<Concat>() == nullptr) continue;
    if (!placement.contains(node.output())) {
      const std::optional<Place> joined = joined_already(node, placement);
      placement[node.output()] =
          joined ? *joined : add_temporary(program, layouts.of(node.output()));
    }
    const std::vector<Place> places = places_of_parts(node, placement[node.output()]);
    for (size_t part = 0; part < places.size(); ++part) {
      if (can_be_placed(node.inputs[part], placement)) placement[node.inputs[part]] = places[part];
    }
  }
  return placement;
}

}  // namespace tenon
