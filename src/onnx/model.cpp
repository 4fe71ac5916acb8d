#include <algorithm>

#include "onnx/draws.hpp"
#include "onnx/interpreter.hpp"
#include "onnx/model_state.hpp"
#include "tenon/creation.hpp"

namespace tenon {
namespace {

using onnx::fail;
using onnx::quote;
using Declarations = std::vector<ValueInfo>;

std::string summary(const Declarations& values) {
  std::vector<std::string> items;
  for (const ValueInfo& value : values) items.push_back(quote(value.name) + " " + value.type);
  return items.empty() ? "none" : onnx::listed(items);
}

void check_name(const std::string& name, const Declarations& values, const char* role) {
  if (std::ranges::find(values, name, &ValueInfo::name) != values.end()) return;
  fail({"the model has no ", role, " ", quote(name), "; its ", role, "s are ", summary(values)});
}

bool fits(const NDArray& array, const ValueInfo& declared) {
  if (declared.dtype && array.dtype() != *declared.dtype) return false;
  return !declared.shape || std::ranges::equal(array.shape(), *declared.shape,
                                               [](int64_t size, const Dimension& axis) {
                                                 return axis.size < 0 || axis.size == size;
                                               });
}

// The inputs of the whole model that this part of it does not need may be given too.
Arrays ordered_inputs(const detail::ModelState& state, const NamedArrays& given) {
  const Declarations& declared = state.part->info.inputs;
  Arrays arrays;
  arrays.reserve(declared.size());
  for (const ValueInfo& input : declared) {
    const auto found = given.find(input.name);
    if (found == given.end() || !found->second.defined()) break;
    const NDArray& array = arrays.emplace_back(found->second);
    if (fits(array, input)) continue;
    fail({"the input ", quote(input.name), " is ", array.dtype(), array.shape(),
          ", but the model expects ", input.type});
  }
  if (arrays.size() == declared.size() && arrays.size() == given.size()) return arrays;
  for (const auto& [name, array] : given) check_name(name, state.whole->info.inputs, "input");
  if (arrays.size() == declared.size()) return arrays;
  fail({"the input ", quote(declared[arrays.size()].name), " is missing; the model's inputs are ",
        summary(declared)});
}

// Exporters give one name to sizes that need not agree, so this only explains a failure.
std::string disagreement(const Declarations& declared, const Arrays& inputs) {
  std::map<std::string_view, std::pair<const ValueInfo*, int64_t>> seen;
  for (size_t input = 0; input < inputs.size(); ++input) {
    for (size_t axis = 0; declared[input].shape && axis < inputs[input].rank(); ++axis) {
      const std::string& name = (*declared[input].shape)[axis].name;
      const int64_t size = inputs[input].shape()[axis];
      const auto [first, first_size] = seen.try_emplace(name, &declared[input], size).first->second;
      if (name.empty() || size == first_size) continue;
      return onnx::text({"; the model expects one size for ", name, ", which is ", first_size,
                         " in ", quote(first->name), " and ", size, " in ",
                         quote(declared[input].name)});
    }
  }
  return {};
}

Arrays zeros_for(const detail::ModelState& state, const NamedShapes& shapes) {
  for (const auto& [name, shape] : shapes) check_name(name, state.whole->info.inputs, "input");
  NamedArrays arrays;
  for (const ValueInfo& input : state.part->info.inputs) {
    const auto is_fixed = [](const Dimension& axis) { return axis.size >= 0; };
    Shape shape;
    if (shapes.contains(input.name)) {
      shape = shapes.at(input.name);
    } else if (input.shape && std::ranges::all_of(*input.shape, is_fixed)) {
      for (const Dimension& axis : *input.shape) shape.push_back(axis.size);
    } else {
      fail({"the input ", quote(input.name), " is ", input.type, ", so it needs a shape"});
    }
    arrays[input.name] = zeros(shape, input.dtype.value_or(DType::f32));
  }
  return ordered_inputs(state, arrays);
}

// The whole model as one compiled function, or null if it is not one.
const Compiled* single_function(const onnx::Program& program) {
  const std::vector<onnx::Segment>& segments = program.main.segments;
  return segments.size() == 1 && segments[0].compiled ? &*segments[0].compiled : nullptr;
}

// Nodes that ran eagerly have been recorded. A compiled copy cuts them off as the others are, so
// that `grad` refuses to pass here, where a detached one would lose the gradient in silence.
NDArray copy_without_gradient(const NDArray& result) {
  if (!result.requires_grad()) return result.copy();
  return compile([](const Arrays& inputs) { return inputs; },
                 {.pass_gradients = false})({result})[0];
}

Arrays run_in_segments(const detail::ModelState& state, uint64_t run, const Arrays& inputs,
                       const Arrays& targets, const onnx::SegmentObserver& observer = {}) {
  const Scope scope(state.settings);
  const onnx::RunDraws draws(*state.series, run);
  const onnx::Program& program = *state.part->program;
  Arrays results;
  for (const onnx::Item& item :
       onnx::run_block(program, program.main, onnx::items_of(inputs), observer)) {
    if (!item.array.defined()) {
      fail<Unsupported>({"the output ", quote(state.part->info.outputs[results.size()].name),
                         " is a sequence or an empty optional, but a model can give only arrays"});
    }
    results.push_back(item.array);
  }
  // Every check and copy comes before the first write, since a target may also be an input.
  for (size_t output = 0; output < results.size(); ++output) {
    if (!state.part->fresh_outputs[output])
      results[output] =
          program.is_trained ? results[output].copy() : copy_without_gradient(results[output]);
    const NDArray& result = results[output];
    if (output >= targets.size() || !targets[output].defined()) continue;
    const NDArray& target = targets[output];
    if (target.shape() == result.shape() && target.dtype() == result.dtype()) continue;
    fail({"the output ", quote(state.part->info.outputs[output].name), " is ", result.dtype(),
          result.shape(), ", but its array is ", target.dtype(), target.shape()});
  }
  for (size_t output = 0; output < targets.size(); ++output) {
    if (NDArray target = targets[output]; target.defined()) {
      target.copy_from(results[output]);
      results[output] = target;
    }
  }
  return results;
}

Arrays ordered_outputs(const Declarations& declared, const NamedArrays& given) {
  if (given.empty()) return {};
  Arrays arrays;
  for (const ValueInfo& output : declared) {
    arrays.push_back(given.contains(output.name) ? given.at(output.name) : NDArray());
  }
  for (const auto& [name, array] : given) {
    check_name(name, declared, "output");
    if (array.defined() && !array.is_writable()) {
      fail({"the array for the output ", quote(name), " is read-only"});
    }
  }
  return arrays;
}

}  // namespace

const ModelInfo& Model::info() const { return state_->part->info; }

NamedArrays Model::run(const NamedArrays& inputs) const { return run(inputs, {}); }

NamedArrays Model::run(const NamedArrays& inputs, const NamedArrays& outputs) const {
  const ModelInfo& declared = info();
  const Arrays arrays = ordered_inputs(*state_, inputs);
  const Arrays targets = ordered_outputs(declared.outputs, outputs);
  try {
    const Compiled* const function = single_function(*state_->part->program);
    Arrays results = function != nullptr
                         ? function->run(arrays, targets)
                         : run_in_segments(*state_, state_->series->runs++, arrays, targets);
    NamedArrays named;
    for (size_t output = 0; output < results.size(); ++output) {
      named[declared.outputs[output].name] = std::move(results[output]);
    }
    return named;
  } catch (const InvalidArgument&) {
    onnx::rethrow_with("", disagreement(declared.inputs, arrays));
  } catch (const std::bad_alloc&) {
    fail<OutOfMemory>({"cannot run the model: out of memory"});
  }
}

void Model::prepare(const NamedShapes& shapes) const {
  const Arrays arrays = zeros_for(*state_, shapes);
  if (const Compiled* const function = single_function(*state_->part->program)) {
    function->prepare(arrays);
  } else {
    run_in_segments(*state_, 0, arrays, {});
  }
}

std::string Model::graphviz(const NamedShapes& shapes) const {
  if (!state_->part->program->options) fail({"a model that is not compiled has no fused graph"});
  const Arrays arrays = zeros_for(*state_, shapes);
  if (const Compiled* const function = single_function(*state_->part->program)) {
    return function->graphviz(arrays);
  }
  std::string graphs;
  run_in_segments(
      *state_, 0, arrays, {}, [&](const onnx::Segment& segment, const onnx::Items& given) {
        if (segment.compiled) {
          graphs += segment.compiled->graphviz(arrays_of(given));
        } else if (!segment.steps.empty()) {
          const onnx::Step& step = state_->part->program->steps[segment.steps.back()];
          graphs += onnx::text({"// not compiled: ", step.name, " (", step.type, ")\n"});
        }
      });
  return graphs;
}

}  // namespace tenon
