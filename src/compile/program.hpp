#pragma once

#include "compile/arena.hpp"
#include "compile/outline.hpp"
#include "runtime/dispatch/plan.hpp"

namespace tenon {

/// A stretch of memory that steps read and write.
struct Region {
  enum class Kind : uint8_t { none, arena, input, output, fixed, recipe };

  Kind kind = Kind::none;
  /// Whether its layout depends on open sizes.
  bool varies = false;
  /// In the arena its offset; for an input or an output, which one; if it is fixed, its address. A
  /// recipe has no memory, and is this one of the outline's constants.
  size_t position = 0;
  size_t bytes = 0;
};

/// An array in a region. Region 0 and description 0 stand for no array.
struct Place {
  bool operator==(const Place&) const = default;

  uint32_t region = 0;
  uint32_t desc = 0;
  size_t offset = 0;  ///< In bytes.
};

/// What is done to one of a kernel's inputs or outputs, before or after it runs.
struct Move {
  /// The first zeroes an array that has padding lanes. Only the last comes after the kernel.
  enum class Kind : uint8_t { clear, convert_input, pack, convert_output };

  Kind kind;
  uint32_t index;
  Place from;
  Place to;
};

/// One call of a kernel. The numbers are positions in the lists of its program.
struct Step {
  static constexpr uint32_t no_node = UINT32_MAX;

  uint32_t plan = 0;
  uint32_t node = no_node;
  uint32_t first_place = 0;
  uint32_t input_count = 0;
  uint32_t output_count = 0;
  uint32_t first_move = 0;
  uint32_t move_count = 0;
  /// Each run looks for outliers where the caller's data enters its node.
  bool is_entrance = false;
  /// Whether the kernel avoids some hazard in an operand that is no constant.
  bool is_guarded = false;
  bool overwrites_input = false;
  /// It copies the old rows of a cache, and is left out if they are in their place already.
  bool carries_over = false;
  size_t bytes_reordered = 0;
};

/// An outline for one set of sizes and layouts, down to kernels and addresses. It is immutable.
struct Program {
  /// Runs on inputs and outputs as they were described. Only a cache may overlap an input.
  void run(const void* const* inputs, void* const* results, const ActiveSettings& settings) const;

  /// Some of the steps of a run, on an arena that holds what the earlier ones have left.
  struct Part {
    size_t begin;
    size_t end;
    const Arena& arena;
  };
  void run(const Part& part, const void* const* inputs, void* const* results,
           const ActiveSettings& settings) const;

  std::string graphviz() const;

  /// The kernel's own inputs and outputs, and its scratch.
  std::span<const Place> inputs_of(const Step& step) const {
    return {places.data() + step.first_place, step.input_count};
  }
  std::span<const Place> outputs_of(const Step& step) const {
    return {inputs_of(step).data() + step.input_count, step.output_count};
  }
  const Place& scratch_of(const Step& step) const {
    return places[step.first_place + step.input_count + step.output_count];
  }
  /// The same as the operator sees them, for check mode and monitors.
  std::span<const Place> operands_of(const Step& step) const {
    return {&scratch_of(step) + 1, step.input_count};
  }
  std::span<const Place> results_of(const Step& step) const {
    return {operands_of(step).data() + step.input_count, step.output_count};
  }
  std::span<const Move> moves_of(const Step& step) const {
    return {moves.data() + step.first_move, step.move_count};
  }
  const Label& label_of(const Step& step) const;
  /// Null unless the operand is a constant.
  Constant* constant_at(const Place& operand) const;

  std::shared_ptr<const Outline> outline;
  Numbers sizes;  ///< The results of the outline's size program.
  Descs outputs;

  Descs descs = {Desc()};
  std::vector<Region> regions = {Region{}};
  std::vector<PlanPointer> plans;
  std::vector<Step> steps;
  size_t first_update = 0;  ///< The steps from here to the backward half write the variables.
  size_t first_backward = 0;
  std::vector<Place> places;
  std::vector<Move> moves;
  std::vector<Buffer> buffers;  ///< Of fixed regions that the outline does not hold.
  size_t arena_bytes = 0;
  ProgramBytes held{0};
};

/// Chooses a kernel for each node and an address for each value.
Program bind_outline(std::shared_ptr<const Outline> outline, Numbers sizes,
                     std::span<const Elements> inputs, Descs outputs,
                     const ActiveSettings& settings);

}  // namespace tenon
