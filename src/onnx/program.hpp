#pragma once

#include "onnx/operator.hpp"
#include "tenon/compile.hpp"
#include "tenon/lora.hpp"
#include "tenon/onnx.hpp"

// A model made ready to run: names resolved, functions inlined, graphs cut into segments. It
// refers to nothing of the file but its weights.

namespace tenon::onnx {

/// A value's position in Program::values.
using Slot = uint32_t;
using Slots = std::vector<Slot>;
/// An optional input or output that is left out.
inline constexpr Slot no_slot = UINT32_MAX;
/// A step's position in Program::steps.
using StepId = uint32_t;

/// What a value's elements depend on; each includes those before it.
enum class Source : uint8_t {
  weights,
  shapes,  ///< Known while a segment is traced.
  data,
};

struct Value {
  Source source = Source::data;
  NDArray array;           ///< If the file holds it.
  StepId producer = 0;     ///< If a step computes it.
  bool is_needed = false;  ///< Whether its elements go into some that an importer reads.
  /// Whether its shape may change from run to run, and whether the sizes that it holds may.
  bool varies = false;
  /// The open axes of one of the model's inputs, if it declares its shape.
  std::optional<std::vector<int64_t>> open_axes;
  /// It may be a sequence or an optional, which a compiled segment can neither take nor give.
  bool is_container = false;
  std::optional<NarrowType> narrow_type;
};

/// Steps that run as one function of arrays.
struct Segment {
  std::vector<StepId> steps;
  Slots inputs;
  Slots outputs;
  std::vector<Slots> finished;       ///< For each step, the values that no later one uses.
  Slots finished_after;              ///< Those of its inputs that no later segment uses.
  std::optional<Compiled> compiled;  ///< Empty if its steps are called one by one.
};

/// A graph. A static one is a single segment, with the graph's own inputs and outputs.
struct Block {
  std::string attribute;  ///< That of the node which holds it.
  Slots inputs;           ///< Its own, then the outer values that it uses.
  size_t input_count = 0;
  Slots outputs;
  std::vector<ValueInfo> declared_outputs;
  std::vector<StepId> steps;  ///< Without those on weights alone, which go where they are used.
  std::vector<Segment> segments;
};

class TypedFunction;

/// A node.
struct Step {
  std::string name;
  std::string type;
  const Operator* op = nullptr;
  Traits traits;
  NodeAttributes attributes;
  Slots inputs;  ///< Its own, then its draw or the outer values that each of its blocks uses.
  size_t input_count = 0;
  Slots outputs;
  std::vector<Block> blocks;
  std::shared_ptr<const TypedFunction> function;
  bool is_eager = false;  ///< Whether it runs between compiled segments rather than within one.
  bool keeps_f32 = false;
  std::string adapted_layer;  ///< If the program's adapter adds a term to its result.
};

/// Its segments refer to it, so it stays where it is.
struct Program {
  std::vector<Value> values;
  std::vector<Step> steps;  ///< Each after those it depends on, and after those of its blocks.
  Block main;
  std::optional<CompileOptions> options;            ///< Empty if nothing is to be compiled.
  std::vector<std::pair<std::string, Slot>> names;  ///< The values of the main graph.
  bool is_trained = false;
  std::optional<Lora> adapter;
};

}  // namespace tenon::onnx
