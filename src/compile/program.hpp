#pragma once

#include "compile/graph.hpp"
#include "runtime/dispatch/plan.hpp"

namespace tenon {

struct CompileOptions;

/// A stretch of memory that steps read and write.
struct Region {
  enum class Kind : uint8_t { none, arena, input, output, fixed };

  Kind kind = Kind::none;
  /// In the arena its offset; for an input or an output, which one.
  size_t position = 0;
  size_t bytes = 0;
  /// The memory of a constant or a captured array.
  Buffer fixed = nullptr;
};

/// An array in a region. Region 0 stands for no array.
struct Place {
  bool operator==(const Place&) const = default;

  size_t region = 0;
  size_t offset = 0;  ///< In bytes.
  Desc desc;
};

/// A change of layout or dtype, or a packing, around a kernel.
struct Move {
  std::function<void(const void*, void*)> run;
  Place from;
  Place to;
};

/// One call of a kernel.
struct Step {
  /// An input as the operator sees it, for check mode and monitors.
  struct Operand {
    Place place;
    ConstantPointer constant = nullptr;
  };

  PlanPointer plan;
  Label label;
  std::vector<Operand> operands;
  std::vector<Move> before;
  /// The kernel's own inputs and outputs.
  std::vector<Place> inputs;
  std::vector<Place> outputs;
  Place scratch;
  std::vector<Move> after;
  /// The outputs as the operator gives them.
  std::vector<Place> results;
  /// Places whose padding lanes must be zeroed first.
  std::vector<Place> padded;
  /// The operands in which the caller's data first meets a layer. Each run looks for outliers
  /// there.
  std::vector<size_t> inspected;
  /// Whether the kernel avoids some hazard in an operand that is no constant.
  bool is_guarded = false;
  size_t bytes_reordered = 0;
  bool overwrites_input = false;
};

/// What a gradient would reach if it went on from one of a program's outputs.
struct Dependence {
  std::vector<size_t> inputs;
  Cut captured;
};

/// A graph for one set of input shapes and layouts, down to kernels and addresses. It is immutable.
struct Program {
  /// Runs on inputs as they were described and on row-major outputs, none overlapping an output.
  void run(const void* const* inputs, void* const* results, const ActiveSettings& settings) const;

  /// Whether the captured arrays are as they were when it was built.
  bool is_current() const;
  std::string graphviz() const;

  std::vector<Region> regions = {Region{}};
  std::vector<Step> steps;
  Descs outputs;
  size_t arena_bytes = 0;
  std::vector<Watch> watches;
  std::vector<Dependence> dependences;  ///< One per output.
  Demands demands;
  size_t trace = 0;
};

/// Chooses a kernel for each node and a place for each value, but no addresses in the arena yet.
Program lower(const Graph& graph, const CompileOptions& options);

/// Lets kernels overwrite inputs that die with them, and gives each region its offset in the arena.
void assign_memory(Program& program);

}  // namespace tenon
