#pragma once

#include "compile/graph.hpp"
#include "core/locks.hpp"

namespace tenon {

/// What a gradient would reach if it went on from one of a function's results.
struct Dependence {
  std::vector<size_t> inputs;
  Cut captured;
};

/// An optimised graph whose sizes may be open, from which `bind_outline` makes a program for given
/// ones.
///
/// Binding comes between runs that have swept the caches. So nodes and values are a few numbers
/// each, in the order in which they are read, and layers that are alike share their descriptions.
struct Outline {
  using Id = uint32_t;
  /// Positions among the results of `sizes`.
  using Positions = std::vector<Id>;

  struct Type {
    Desc desc;
    Positions shape;  ///< Replaces that of `desc`, unless it is empty.
    bool is_image;    ///< It is best laid out channels-last.
  };

  /// Value 0 stands for no array. The inputs come next.
  struct Value {
    enum class Kind : uint8_t { other, computed, constant, exposed, numbers };

    Id type = 0;
    Id source = 0;  ///< In the list of its kind, if there is one.
    Kind kind = Kind::other;
    bool is_used = false;
  };

  /// An operator with the types of its inputs.
  struct Call {
    enum class Role : uint8_t { kernel, view, join };

    OpPointer op;
    Positions attributes;
    ActiveSettings settings;
    Role role;
    bool is_open;
    /// A convolution of which only the batch is open. That takes too few values to choose it by.
    bool is_open_in_batch;
  };

  struct Node {
    Id call;
    Id first_input;  ///< In `operands`.
    Id input_count;
    Id first_output;
    Id output_count;
    bool is_entrance;
  };

  /// What is seldom needed of a node.
  struct Note {
    Label label;
    /// The operands in which the caller's data first meets a layer.
    std::vector<size_t> entrances;
  };

  /// A result that is an input with rows appended.
  struct Cache {
    size_t output;
    size_t input;
    size_t axis;
  };

  Outline(Graph& graph, const CompileOptions& options);

  std::span<const Id> inputs_of(const Node& node) const {
    return {operands.data() + node.first_input, node.input_count};
  }
  /// Row-major, unless it is a constant's.
  Desc desc_of(Id type, const Numbers& results) const;
  Descs output_descs(const Numbers& results) const;
  /// Whether the captured arrays and the tuned choices are as they were when it was made.
  bool is_current() const;
  bool suits(bool is_recorded) const {
    return is_for_recording.value_or(is_recorded) == is_recorded;
  }
  size_t result_count() const { return training ? training->result_count : outputs.size(); }

  SizeProgram sizes;
  std::vector<Type> types;
  std::vector<Value> values;
  std::vector<Call> calls;
  std::vector<Node> nodes;
  std::vector<Note> notes;
  std::vector<Id> operands;
  std::vector<Id> outputs;
  std::vector<Cache> caches;
  /// The nodes are the function's own, those that overwrite variables where they lie, and those of
  /// the backward half.
  Id first_update = 0;
  Id first_backward = 0;
  std::optional<Training> training;
  /// Empty if it captures nothing that requires gradients.
  std::optional<bool> is_for_recording;

  std::vector<ConstantPointer> constants;
  Arrays exposed;
  std::vector<Positions> numbers;

  bool exact_nan;
  size_t weight_bytes = 0;  ///< That a run reads.
  Demands demands;
  std::vector<Watch> watches;
  mutable std::atomic<uint64_t> changes_when_checked = UINT64_MAX;
  std::vector<Dependence> dependences;  ///< One per output.
  size_t trace = 0;
  std::optional<std::string> size_reader;  ///< The first call that read an open size.
  uint64_t generation = 0;                 ///< Of the tuning choices, before it was traced.
  ProgramBytes held;

  // These need the storage lock for its address.

  /// Per constant, the forms that programs have needed so far, which stay for those to come.
  mutable std::vector<std::vector<std::pair<Id, Buffer>>> packed;
  mutable std::map<Form, Id> forms;
};

}  // namespace tenon
