#include "onnx/segments.hpp"

#include <algorithm>
#include <unordered_set>

#include "onnx/interpreter.hpp"
#include "onnx/limits.hpp"

namespace tenon::onnx {
namespace {

using SlotSet = std::unordered_set<Slot>;

Source source_of(const Program& program, Slot slot) {
  return slot == no_slot ? Source::weights : program.values[slot].source;
}

// The inputs of a step whose elements its importer reads, and which differ from run to run.
Slots data_read_by(const Program& program, const Step& step, InputSet except = {}) {
  Slots slots;
  for (size_t input = 0; input < step.input_count; ++input) {
    const Slot slot = step.inputs[input];
    if (step.traits.reads.contains(input) && !except.contains(input) &&
        source_of(program, slot) == Source::data) {
      slots.push_back(slot);
    }
  }
  return slots;
}

bool can_be_traced_in_place(const Program& program, const Block& block) {
  return std::ranges::all_of(block.steps, [&](StepId id) {
    return !program.steps[id].is_eager && data_read_by(program, program.steps[id]).empty();
  });
}

void mark_needed_values(Program& program) {
  // Data that is read comes from an earlier segment, which need not know what went into it.
  const auto is_needed = [&](Slot slot) {
    return source_of(program, slot) != Source::data && slot != no_slot &&
           program.values[slot].is_needed;
  };
  const auto need = [&](Slot slot) {
    if (slot != no_slot) program.values[slot].is_needed = true;
  };
  for (auto step = program.steps.rbegin(); step != program.steps.rend(); ++step) {
    if (step->is_eager) continue;
    const bool feeds = std::ranges::any_of(step->outputs, is_needed);
    for (size_t input = 0; input < step->input_count; ++input) {
      const Traits& traits = step->traits;
      if (traits.reads.contains(input) || (feeds && !traits.measures.contains(input))) {
        need(step->inputs[input]);
      }
    }
    if (!feeds) continue;
    for (const Block& block : step->blocks) std::ranges::for_each(block.outputs, need);
  }
}

// How often a block runs, which decides whether it is worth compiling.
enum class Use : uint8_t { uncompiled, once, repeatedly };

class Planner {
 public:
  explicit Planner(Program& program) : program_(program) {}

  void plan(Block& block, Use use) {
    do {
      block.segments.clear();
      cut(block, use != Use::uncompiled);
      connect(block);
    } while (use != Use::uncompiled && take_out_containers(block));
    for (Segment& segment : block.segments) {
      add_steps_on_weights(segment, use);
      find_last_uses(segment);
      if (use != Use::uncompiled) compile_if_worthwhile(segment, use);
    }
    for (const StepId id : block.steps) plan_blocks_of(program_.steps[id], use);
  }

 private:
  void plan_blocks_of(Step& step, Use use) {
    for (Block& block : step.blocks) {
      if (!block.segments.empty()) continue;
      const bool is_uncompiled = use == Use::uncompiled || !step.is_eager;
      const bool is_loop_body = block.input_count > 0;
      plan(block, is_uncompiled ? Use::uncompiled : is_loop_body ? Use::repeatedly : use);
    }
  }

  // A segment ends around an eager step, and before one that reads data which the segment makes.
  void cut(Block& block, bool is_compiled) const {
    block.segments.emplace_back();
    SlotSet made;
    bool follows_eager = false;
    for (const StepId id : block.steps) {
      const Step& step = program_.steps[id];
      const bool reads_made = std::ranges::any_of(data_read_by(program_, step),
                                                  [&](Slot slot) { return made.contains(slot); });
      const bool is_border = step.is_eager || follows_eager || reads_made;
      if (is_compiled && is_border && !block.segments.back().steps.empty()) {
        block.segments.emplace_back();
        made = SlotSet();
      }
      block.segments.back().steps.push_back(id);
      made.insert(step.outputs.begin(), step.outputs.end());
      follows_eager = step.is_eager;
    }
  }

  // Finds each segment's inputs and outputs, from the last segment to the first.
  void connect(Block& block) const {
    if (block.segments.size() == 1) {
      block.segments[0].inputs = block.inputs;
      block.segments[0].outputs = block.outputs;
      return;
    }
    SlotSet used_later(block.outputs.begin(), block.outputs.end());
    for (const Slot slot : block.outputs) {
      if (is_folded(slot)) block.segments.back().outputs.push_back(slot);
    }
    for (auto segment = block.segments.rbegin(); segment != block.segments.rend(); ++segment) {
      SlotSet known;
      for (const StepId id : segment->steps) {
        for (const Slot slot : program_.steps[id].inputs) {
          if (source_of(program_, slot) != Source::weights && known.insert(slot).second) {
            segment->inputs.push_back(slot);
          }
        }
        for (const Slot slot : program_.steps[id].outputs) {
          known.insert(slot);
          if (used_later.contains(slot)) segment->outputs.push_back(slot);
        }
      }
      for (const Slot slot : segment->inputs) {
        if (used_later.insert(slot).second) segment->finished_after.push_back(slot);
      }
    }
  }

  bool is_container(Slot slot) const {
    return slot != no_slot && program_.values[slot].is_container;
  }

  // Makes the steps eager whose containers pass a border, and with them all that these come from or
  // go into. Says whether there were any, since the borders then move.
  bool take_out_containers(const Block& block) const {
    SlotSet passing;
    for (const Segment& segment : block.segments) {
      passing.insert(segment.inputs.begin(), segment.inputs.end());
      passing.insert(segment.outputs.begin(), segment.outputs.end());
    }
    bool has_changed = false;
    const auto take_out = [&](StepId id) {
      Step& step = program_.steps[id];
      const auto passes = [&](Slot slot) { return is_container(slot) && passing.contains(slot); };
      if (step.is_eager ||
          (std::ranges::none_of(step.inputs, passes) && std::ranges::none_of(step.outputs, passes)))
        return;
      step.is_eager = has_changed = true;
      passing.insert(step.inputs.begin(), step.inputs.end());
      passing.insert(step.outputs.begin(), step.outputs.end());
    };
    std::ranges::for_each(block.steps, take_out);
    std::for_each(block.steps.rbegin(), block.steps.rend(), take_out);
    return has_changed;
  }

  bool is_folded(Slot slot) const {
    return slot != no_slot && program_.values[slot].source == Source::weights &&
           !program_.values[slot].array.defined();
  }

  // Each segment computes for itself what follows from the weights, so that it stays a constant.
  void add_steps_on_weights(Segment& segment, Use use) {
    Slots pending = segment.outputs;
    const auto add_inputs_of = [&](StepId id) {
      const Slots& inputs = program_.steps[id].inputs;
      pending.insert(pending.end(), inputs.begin(), inputs.end());
    };
    std::ranges::for_each(segment.steps, add_inputs_of);
    std::unordered_set<StepId> added;
    while (!pending.empty()) {
      const Slot slot = pending.back();
      pending.pop_back();
      if (!is_folded(slot)) continue;
      const StepId id = program_.values[slot].producer;
      if (!added.insert(id).second) continue;
      // Many segments that each need a long chain would otherwise cost their product.
      check_part_count(repeated_parts_ += 1 + program_.steps[id].inputs.size());
      segment.steps.push_back(id);
      add_inputs_of(id);
      plan_blocks_of(program_.steps[id], use);
    }
    std::ranges::sort(segment.steps);
  }

  void find_last_uses(Segment& segment) const {
    SlotSet used_later(segment.outputs.begin(), segment.outputs.end());
    segment.finished.resize(segment.steps.size());
    for (size_t index = segment.steps.size(); index-- > 0;) {
      const Step& step = program_.steps[segment.steps[index]];
      for (const Slots* slots : {&step.inputs, &step.outputs}) {
        for (const Slot slot : *slots) {
          if (used_later.insert(slot).second) segment.finished[index].push_back(slot);
        }
      }
    }
  }

  void compile_if_worthwhile(Segment& segment, Use use) const {
    for (const Slots* slots : {&segment.inputs, &segment.outputs}) {
      if (std::ranges::any_of(*slots, [&](Slot slot) { return is_container(slot); })) return;
    }
    SlotSet data_read;
    bool reads_numbers = false;
    for (const StepId id : segment.steps) {
      const Step& step = program_.steps[id];
      if (step.is_eager) return;
      for (const Slot slot : data_read_by(program_, step)) data_read.insert(slot);
      reads_numbers =
          reads_numbers || !data_read_by(program_, step, step.traits.reads_as_sizes).empty();
    }
    // Nearly every iteration would trace it again, or bind it again for too little gain.
    constexpr size_t least_bound_steps = 8;
    const bool is_short = !data_read.empty() && segment.steps.size() < least_bound_steps;
    if (use == Use::repeatedly && (reads_numbers || is_short)) return;
    CompileOptions options = *program_.options;
    for (size_t input = 0; input < segment.inputs.size(); ++input) {
      const Value& value = program_.values[segment.inputs[input]];
      const bool is_shape = value.source == Source::shapes && value.is_needed;
      if (data_read.contains(segment.inputs[input]) || is_shape) {
        (is_shape && !value.varies ? options.static_inputs : options.size_inputs).push_back(input);
      } else if (value.open_axes) {
        for (const int64_t axis : *value.open_axes) options.open_axes.push_back({input, axis});
      } else if (value.varies) {
        options.open_axes.push_back({input});
      }
    }
    segment.compiled.emplace(
        [&program = program_, &segment](const Arrays& inputs) {
          return arrays_of(interpret(program, segment, items_of(inputs)));
        },
        std::move(options));
  }

  Program& program_;
  size_t repeated_parts_ = 0;
};

}  // namespace

Source classify(const Program& program, Step& step) {
  Source source = Source::weights;
  for (size_t input = 0; input < step.inputs.size(); ++input) {
    const bool is_measured = input >= step.input_count || step.traits.measures.contains(input);
    source = std::max(source, std::min(source_of(program, step.inputs[input]),
                                       is_measured ? Source::shapes : Source::data));
  }
  // An operator that is dynamic and names nothing that it reads is never traced.
  const bool is_decided = !step.traits.reads.empty() && data_read_by(program, step).empty();
  step.is_eager = step.traits.is_dynamic && !is_decided;
  for (const Block& block : step.blocks) {
    step.is_eager = step.is_eager || !can_be_traced_in_place(program, block);
    for (const Slot slot : block.outputs) source = std::max(source, source_of(program, slot));
  }
  return step.is_eager || step.traits.draws ? Source::data : source;
}

bool gives_varying_shapes(const Program& program, const Step& step) {
  const auto varies = [&](Slot slot) { return slot != no_slot && program.values[slot].varies; };
  if (std::ranges::any_of(step.inputs, varies)) return true;
  // A choice between two fixed shapes needs no more than two traces.
  const auto is_fixed_branch = [&](const Block& block) {
    return block.input_count == 0 && std::ranges::none_of(block.outputs, varies);
  };
  if (!step.blocks.empty()) return !std::ranges::all_of(step.blocks, is_fixed_branch);
  return step.is_eager || !data_read_by(program, step).empty();
}

bool is_fresh(const Program& program, const Block& block, size_t output) {
  const Slot slot = block.outputs[output];
  if (std::ranges::count(block.outputs, slot) > 1) return false;
  for (const Segment& segment : block.segments) {
    if (std::ranges::count(segment.outputs, slot) == 0) continue;
    if (segment.compiled) return true;
    if (segment.steps.empty()) return false;
    const Step& step = program.steps[segment.steps.back()];
    const size_t index = std::ranges::find(step.outputs, slot) - step.outputs.begin();
    const auto gives_fresh = [&](const Block& branch) {
      return branch.input_count == 0 && index < branch.outputs.size() &&
             is_fresh(program, branch, index);
    };
    return index < step.outputs.size() && !step.blocks.empty() &&
           std::ranges::all_of(step.blocks, gives_fresh);
  }
  return false;
}

void keep_only(Program& program, Slots outputs) {
  Block& main = program.main;
  SlotSet needed(outputs.begin(), outputs.end());
  std::vector<StepId> steps;
  for (auto id = main.steps.rbegin(); id != main.steps.rend(); ++id) {
    const Step& step = program.steps[*id];
    const auto is_needed = [&](Slot slot) { return slot != no_slot && needed.contains(slot); };
    if (std::ranges::none_of(step.outputs, is_needed)) continue;
    needed.insert(step.inputs.begin(), step.inputs.end());
    steps.push_back(*id);
  }
  main.steps.assign(steps.rbegin(), steps.rend());
  main.outputs = std::move(outputs);
  std::erase_if(main.inputs, [&](Slot slot) { return !needed.contains(slot); });
  main.input_count = main.inputs.size();
  for (Step& step : program.steps) {
    for (Block& block : step.blocks) block.segments.clear();
  }
}

void plan_segments(Program& program) {
  mark_needed_values(program);
  Planner(program).plan(program.main, program.options ? Use::once : Use::uncompiled);
}

}  // namespace tenon::onnx
