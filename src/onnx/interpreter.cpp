#include "onnx/interpreter.hpp"

#include <algorithm>
#include <unordered_map>

#include "onnx/typed_function.hpp"
#include "tenon/cancel.hpp"

namespace tenon::onnx {
namespace {

// The values that are alive at one point of a segment or a block.
class Frame {
 public:
  Frame(const Program& program, const Slots& slots, const Items& items) : program_(program) {
    put(slots, items);
  }

  Items get(const Slots& slots) const {
    Items items;
    items.reserve(slots.size());
    for (const Slot slot : slots) {
      const NDArray fixed = slot == no_slot ? NDArray() : program_.values[slot].array;
      items.push_back(slot == no_slot || fixed.defined() ? fixed : items_.at(slot));
    }
    return items;
  }

  void put(const Slots& slots, const Items& items) {
    for (size_t index = 0; index < slots.size(); ++index) {
      if (slots[index] == no_slot) continue;
      const bool may_be_empty = program_.values[slots[index]].is_container;
      if (index >= items.size() || (items[index].is_empty() && !may_be_empty))
        fail({"it has no output ", index});
      items_[slots[index]] = items[index];
    }
  }

  void drop(const Slots& slots) {
    for (const Slot slot : slots) items_.erase(slot);
  }

 private:
  const Program& program_;
  std::unordered_map<Slot, Item> items_;
};

Items as_items(const NDArray& result) { return {result}; }
Items as_items(const Arrays& results) { return items_of(results); }
Items as_items(Items results) { return results; }

NDArray with_adapter(const Lora& adapter, const Step& step, const Call& call, const NDArray& y) {
  const NDArray x = step.traits.draws ? tenon::call("dropout", {call[0], call.draw()},
                                                    {{"probability", adapter.dropout()}})[0]
                                      : call[0];
  return adapter.apply(step.adapted_layer, x, y);
}

void run_step(const Program& program, const Step& step, Frame& frame) {
  throw_if_cancelled();
  try {
    const Scope scope = Scope::named(step.name);
    std::optional<Scope> in_f32;
    if (step.keeps_f32) in_f32.emplace(Settings{.precision = Precision::f32});
    const Call call(program, step, frame.get(step.inputs));
    Items results =
        std::visit([&](const auto import) { return as_items(import(call)); }, step.op->import);
    if (!step.adapted_layer.empty())
      results[0] = with_adapter(*program.adapter, step, call, results[0].array);
    frame.put(step.outputs, results);
  } catch (const Error&) {
    rethrow_with(text({"node '", step.name, "' (", step.type, "): "}));
  }
}

const Block& block_named(const Step& step, std::string_view name) {
  for (const Block& block : step.blocks) {
    if (block.attribute == name) return block;
  }
  fail({"the graph ", name, " is missing"});
}

}  // namespace

Items interpret(const Program& program, const Segment& segment, const Items& inputs) {
  Frame frame(program, segment.inputs, inputs);
  for (size_t index = 0; index < segment.steps.size(); ++index) {
    run_step(program, program.steps[segment.steps[index]], frame);
    frame.drop(segment.finished[index]);
  }
  return frame.get(segment.outputs);
}

Items run_block(const Program& program, const Block& block, const Items& inputs,
                const SegmentObserver& observer) {
  throw_if_cancelled();
  const auto run = [&](const Segment& segment, const Items& items) {
    if (observer) observer(segment, items);
    if (segment.compiled) return items_of((*segment.compiled)(arrays_of(items)));
    // Eager calls in bf16 would give values other dtypes than the model declares.
    std::optional<Scope> in_f32;
    if (std::ranges::none_of(items, is_traced, &Item::array))
      in_f32.emplace(Settings{.precision = Precision::f32});
    return interpret(program, segment, items);
  };
  if (block.segments.size() == 1) return run(block.segments[0], inputs);
  Frame frame(program, block.inputs, inputs);
  for (const Segment& segment : block.segments) {
    frame.put(segment.outputs, run(segment, frame.get(segment.inputs)));
    frame.drop(segment.finished_after);
  }
  return frame.get(block.outputs);
}

Items Call::run_graph(std::string_view name, Items arguments) const {
  const Block& block = block_named(step_, name);
  if (arguments.size() != block.input_count) {
    fail(
        {"its graph ", name, " takes ", block.input_count, " inputs, but gets ", arguments.size()});
  }
  auto outer = items_.begin() + static_cast<ptrdiff_t>(step_.input_count);
  for (const Block& earlier : std::span(step_.blocks.data(), &block)) {
    outer += static_cast<ptrdiff_t>(earlier.inputs.size() - earlier.input_count);
  }
  arguments.insert(arguments.end(), outer,
                   outer + static_cast<ptrdiff_t>(block.inputs.size() - block.input_count));
  return run_block(program_, block, arguments);
}

// A body is one node, so f16 and bf16 pass through it in f32 and are rounded once.
Arrays Call::run_function() const {
  Arrays given;
  for (size_t input = 0; input < input_count(); ++input)
    given.push_back(has(input) ? widened((*this)[input]) : NDArray());
  const std::shared_ptr<const Program> body =
      step_.function->body_for(given, step_.is_eager ? program_.options : std::nullopt);
  std::erase_if(given, [](const NDArray& array) { return !array.defined(); });
  const Arrays results = arrays_of(run_block(*body, body->main, items_of(given)));
  Arrays outputs(output_count());
  for (size_t output = 0, next = 0; output < outputs.size(); ++output) {
    if (!wants(output)) continue;
    const NDArray& result = results[next++];
    const NDArray model = optional(step_.function->input_typed_as(output));
    const bool is_narrowed =
        model.defined() && is_floating(model.dtype()) && result.dtype() == DType::f32;
    outputs[output] = is_narrowed ? result.astype(model.dtype()) : result;
  }
  return outputs;
}

const std::vector<ValueInfo>& Call::declared_outputs(std::string_view name) const {
  return block_named(step_, name).declared_outputs;
}

}  // namespace tenon::onnx
