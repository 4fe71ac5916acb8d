#include <algorithm>
#include <numeric>

#include "compile/arena.hpp"
#include "compile/program.hpp"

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
    for (const Step::Operand& operand : step.operands) touch(operand.place);
    for (const auto* moves : {&step.before, &step.after}) {
      for (const Move& move : *moves) touch(move.to);
    }
    std::ranges::for_each(step.inputs, touch);
    std::ranges::for_each(step.outputs, touch);
    touch(step.scratch);
  }
  return tenancies;
}

/// Whether output `index` may take over the region of `input`, which no later step reads.
bool may_overwrite(const Step& step, size_t index, const Place& input) {
  const Place& output = step.outputs[index];
  if (input.offset != 0 || output.offset != 0 || input.desc != output.desc ||
      output.desc.is_padded()) {
    return false;
  }
  const std::vector<size_t>& allowed = step.plan->kernel.outputs[index].in_place;
  for (size_t i = 0; i < step.inputs.size(); ++i) {
    if (step.inputs[i].region != input.region) continue;
    if (step.inputs[i] != input || std::ranges::find(allowed, i) == allowed.end()) return false;
  }
  return true;
}

}  // namespace

void assign_memory(Program& program) {
  std::vector<Tenancy> tenancies = find_tenancies(program);
  // The region whose memory each one uses.
  std::vector<size_t> hosts(tenancies.size());
  std::iota(hosts.begin(), hosts.end(), size_t{0});

  for (size_t now = 0; now < program.steps.size(); ++now) {
    Step& step = program.steps[now];
    for (size_t index = 0; index < step.outputs.size(); ++index) {
      const Place& output = step.outputs[index];
      Tenancy& heir = tenancies[output.region];
      if (heir.first != now || heir.bytes != output.desc.span_bytes() || step.overwrites_input)
        continue;
      for (const size_t i : step.plan->kernel.outputs[index].in_place) {
        const size_t host = hosts[step.inputs[i].region];
        Tenancy& owner = tenancies[host];
        if (owner.bytes < heir.bytes || owner.last != now ||
            !may_overwrite(step, index, step.inputs[i])) {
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
