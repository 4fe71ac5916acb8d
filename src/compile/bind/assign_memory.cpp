#include <algorithm>
#include <numeric>

#include "compile/arena.hpp"
#include "compile/bind/binding.hpp"

namespace tenon {
namespace {

/// The steps from the first that touches each region to the last; empty outside the arena.
std::vector<Tenancy> find_tenancies(const Program& program) {
  std::vector<Tenancy> tenancies(program.regions.size(), {0, SIZE_MAX, 0});
  for (size_t now = 0; now < program.steps.size(); ++now) {
    const auto touch = [&](const Place& place) {
      const Region& region = program.regions[place.region];
      Tenancy& tenancy = tenancies[place.region];
      if (region.kind == Region::Kind::arena)
        tenancy = {region.bytes, std::min(tenancy.first, now), now};
    };
    const Step& step = program.steps[now];
    for (const Place& place : program.operands_of(step)) touch(place);
    for (const Move& move : program.moves_of(step)) {
      touch(move.from);
      touch(move.to);
    }
    for (const Place& place : program.inputs_of(step)) touch(place);
    for (const Place& place : program.outputs_of(step)) touch(place);
    touch(program.scratch_of(step));
  }
  return tenancies;
}

/// Whether `output` may take over the region of `input`, which no later step reads. The kernel may
/// overwrite the inputs that are `allowed`.
bool may_overwrite(const Binding& binding, std::span<const Place> inputs,
                   const std::vector<size_t>& allowed, const Place& input, const Place& output) {
  if (output.offset != 0 || !binding.are_alike(input, {input.region, output.desc, 0}) ||
      binding.measures(output.desc).is_padded) {
    return false;
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].region != input.region) continue;
    if (!binding.are_alike(inputs[i], input) || std::ranges::find(allowed, i) == allowed.end())
      return false;
  }
  return true;
}

}  // namespace

void assign_memory(Binding& binding) {
  Program& program = binding.program;
  std::vector<Tenancy> tenancies = find_tenancies(program);
  // The region whose memory each one uses.
  std::vector<uint32_t> hosts(tenancies.size());
  std::iota(hosts.begin(), hosts.end(), 0U);

  for (size_t now = 0; now < program.steps.size(); ++now) {
    Step& step = program.steps[now];
    const std::span<const Place> inputs = program.inputs_of(step);
    for (size_t index = 0; index < step.output_count && !step.overwrites_input; ++index) {
      const Place& output = program.outputs_of(step)[index];
      Tenancy& heir = tenancies[output.region];
      if (heir.first != now || heir.bytes != binding.measures(output.desc).span_bytes) continue;
      const std::vector<size_t>& allowed = program.plans[step.plan]->kernel.outputs[index].in_place;
      for (const size_t i : allowed) {
        const uint32_t host = hosts[inputs[i].region];
        Tenancy& owner = tenancies[host];
        if (owner.bytes < heir.bytes || owner.last != now ||
            !may_overwrite(binding, inputs, allowed, inputs[i], output)) {
          continue;
        }
        owner.last = heir.last;
        heir.bytes = 0;
        hosts[output.region] = host;
        step.overwrites_input = true;
        break;
      }
    }
  }

  program.arena_bytes = plan_arena(tenancies);
  for (size_t i = 0; i < hosts.size(); ++i) {
    Region& region = program.regions[i];
    if (region.kind == Region::Kind::arena) region.position = tenancies[hosts[i]].offset;
  }
}

}  // namespace tenon
