#include <algorithm>

#include "compile/bind/binding.hpp"
#include "core/shapes.hpp"
#include "ops/concat.hpp"
#include "ops/views.hpp"

namespace tenon {
namespace {

bool can_be_placed(Binding& binding, Outline::Id value, const Placement& placement) {
  return binding.outline.values[value].kind == Outline::Value::Kind::computed &&
         placement[value].region == 0 &&
         binding.measures(binding.plain_of(value)).element_bytes > 0;
}

/// Whether an output exists when the value is computed, and may be written then.
bool is_at_hand(const Outline& outline, size_t output, Outline::Id value) {
  if (output < outline.result_count()) return true;
  return output >= outline.training->first_gradient() &&
         outline.first_backward < outline.nodes.size() &&
         value >= outline.nodes[outline.first_backward].first_output;
}

bool fits_in(const Binding& binding, const Place& place, Outline::Id value) {
  const Region& region = binding.program.regions[place.region];
  return region.kind != Region::Kind::output || is_at_hand(binding.outline, region.position, value);
}

/// A later concatenation may have put the parts side by side already, as in a dense block.
std::optional<Place> joined_already(Binding& binding, const Outline::Node& concat,
                                    const Placement& placement) {
  const std::span<const Outline::Id> parts = binding.outline.inputs_of(concat);
  Place whole = placement[parts[0]];
  if (whole.region == 0) return std::nullopt;
  Desc desc = binding.desc(whole.desc);
  desc.shape = binding.desc(binding.plain_of(concat.first_output)).shape;
  if (desc.overlaps_itself()) return std::nullopt;
  whole.desc = binding.intern(desc);
  const std::vector<Place> wanted = places_of_parts(binding, concat, whole);
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (!binding.are_alike(placement[parts[i]], wanted[i])) return std::nullopt;
  }
  return whole;
}

/// If an output only reshapes a value, and both lie row by row, the value is written to the output.
void place_in_output(Binding& binding, const Outline::Node& reshape, std::span<const Place> outputs,
                     Placement& placement) {
  const Outline& outline = binding.outline;
  const Outline::Id result = reshape.first_output, source = outline.inputs_of(reshape)[0];
  const auto found = std::ranges::find(outline.outputs, result);
  if (found == outline.outputs.end() || !can_be_placed(binding, source, placement)) return;
  const Place& output = outputs[found - outline.outputs.begin()];
  if (!fits_in(binding, output, source)) return;
  const auto is_plain = [&](Outline::Id value, Outline::Id desc) {
    const Outline::Id plain = binding.plain_of(value);
    return binding.desc(desc) == binding.desc(plain);
  };
  if (!is_plain(result, output.desc) || !is_plain(source, binding.best_of(source))) return;
  placement[result] = output;
  placement[source] = {output.region, binding.plain_of(source), 0};
}

}  // namespace

std::vector<Place> places_of_parts(Binding& binding, const Outline::Node& concat,
                                   const Place& whole) {
  Desc desc = binding.desc(whole.desc);
  const Op& op = *binding.outline.calls[concat.call].op;
  const size_t axis = normalize_axis(op.as<Concat>()->axis, desc.rank());
  std::vector<Place> places;
  places.reserve(concat.input_count);
  size_t offset = whole.offset;
  for (const Outline::Id part : binding.outline.inputs_of(concat)) {
    desc.shape[axis] = binding.desc(binding.plain_of(part)).shape[axis];
    places.push_back({whole.region, binding.intern(desc), offset});
    offset += desc.shape[axis] * desc.layout.strides[axis] * size_of(desc.dtype);
  }
  return places;
}

Placement place_values(Binding& binding, std::vector<Place>& outputs) {
  const Outline& outline = binding.outline;
  Placement placement(outline.values.size());
  for (size_t i = 0; i < outline.outputs.size(); ++i) {
    const Outline::Id value = outline.outputs[i];
    const Outline::Id desc = binding.intern(binding.program.outputs[i]);
    outputs.push_back(binding.add_region(
        {Region::Kind::output, binding.is_open(value), i, binding.measures(desc).span_bytes},
        desc));
    if (can_be_placed(binding, value, placement) && is_at_hand(outline, i, value))
      placement[value] = outputs.back();
  }

  // From the last to the first, so that a result has its place before its parts get theirs.
  for (size_t i = outline.nodes.size(); i-- > 0;) {
    const Outline::Node& node = outline.nodes[i];
    const Outline::Call& call = outline.calls[node.call];
    if (call.op->is(Reshape::names)) place_in_output(binding, node, outputs, placement);
    if (call.role != Outline::Call::Role::join) continue;
    const Outline::Id result = node.first_output;
    if (placement[result].region == 0) {
      const std::optional<Place> joined = joined_already(binding, node, placement);
      placement[result] =
          joined ? *joined
                 : binding.add_temporary(binding.best_of(result), binding.is_open(result));
    }
    const std::vector<Place> places = places_of_parts(binding, node, placement[result]);
    for (size_t part = 0; part < places.size(); ++part) {
      const Outline::Id value = outline.inputs_of(node)[part];
      if (can_be_placed(binding, value, placement) && fits_in(binding, places[part], value))
        placement[value] = places[part];
    }
  }
  return placement;
}

}  // namespace tenon
