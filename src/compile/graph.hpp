#pragma once

#include <deque>

#include "compile/constant.hpp"
#include "compile/training/training.hpp"
#include "core/function_ref.hpp"
#include "core/new_storages.hpp"
#include "core/settings.hpp"
#include "core/sizes/size_table.hpp"
#include "runtime/dispatch/recording.hpp"

namespace tenon {

struct CompileOptions;
struct Node;

/// An array in a graph. It has a shape and a dtype, and gets a layout when the graph is bound.
struct Value {
  /// With the sizes of the call that is being traced. It tells the rank, the dtype, and whether an
  /// axis or the whole has 0 or 1 elements. Anything else about an open size must come from
  /// `sizes`.
  Desc desc;
  Sizes sizes;
  size_t number = 0;  ///< Higher than those of the values that it is computed from.

  /// One of these four is set, unless it is an input.
  Node* producer = nullptr;
  ConstantPointer constant;
  /// Captured, but open to writes that Tenon cannot see, so that each run must read it.
  NDArray exposed;
  /// Its elements, of which some are open sizes.
  std::optional<Sizes> numbers;

  /// It follows from sizes and constants alone, and so can be computed before a run.
  bool is_known = false;
  /// By live nodes and as an output.
  int uses = 0;
  Value* replacement = nullptr;
  /// It is a view or has one, so a write to it would have to reach others.
  bool has_aliases = false;
  /// While tracing: a gradient could flow on from it, and a write has outdated its views.
  bool is_tracked = false;
  bool is_overwritten = false;
};

struct Node {
  Value* output() const { return outputs[0]; }

  OpPointer op;
  /// Null for one that was left out.
  std::vector<Value*> inputs;
  std::vector<Value*> outputs;
  Label label;
  ActiveSettings settings;
  bool is_dead = false;
  /// Gradients that need its results may compute them again.
  bool is_recomputed = false;
  /// It runs only once `grad` has reached a recorded call of the function.
  bool is_backward = false;
};

/// A captured array, with what the graph assumes of it.
struct Watch {
  /// An array over the storage, and the node from which it required gradients, if it did.
  struct Handle {
    std::weak_ptr<const detail::Array> array;
    std::weak_ptr<const GradientNode> origin;
  };

  bool holds() const;

  std::shared_ptr<Storage> storage;
  uint64_t version;
  bool is_exposed;
  uint64_t leaves;
  std::vector<Handle> handles;
};

/// The options of inner compiled functions that can hold only for a whole program.
struct Demands {
  ActiveSettings applied_to(ActiveSettings settings) const {
    settings.check |= check;
    settings.strict |= strict;
    settings.flush_denormals |= flush_denormals;
    settings.log = std::max(settings.log, log);
    return settings;
  }

  bool exact_nan = false;
  bool fuse = true;
  bool check = false;
  bool strict = false;
  bool flush_denormals = false;
  Log log = Log::warnings;
};

/// As `Op::sign`, and which of its attributes are open, but not their sizes.
void sign_with_open_places(const Op& op, Signature& signature);

/// A flat list of calls. As a Tracer it appends them, folding those on constants and reusing those
/// that it has already, so both the user's function and the passes build it with ordinary calls.
class Graph final : public Tracer {
 public:
  /// Gives the array that takes the place of a node's first output, or an undefined one.
  using Rule = FunctionRef<NDArray(Graph& graph, const Node& node)>;

  explicit Graph(TraceMode mode = {}, bool recomputes = false);
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph();

  SizeTable& sizes() const { return *sizes_; }

  NDArray add_input(const Desc& desc, const Sizes& shape);
  /// A small integer array with these elements, which is a constant unless some are open.
  NDArray array_of_sizes(const Desc& desc, const Sizes& elements);
  /// Traces a compiled function as part of this one, under its own options.
  Arrays trace_inner(FunctionRef<Arrays()> function, const CompileOptions& options);
  const Demands& demands() const { return demands_; }
  /// Ends the trace, and drops the nodes that lead neither to these nor to a variable.
  void set_outputs(const Arrays& results);

  /// Once the results are gone: throws if an array that the function made and wrote still lives.
  void require_no_survivors() const;

  const TraceMode& mode() const { return mode_; }
  /// What the trace has shown so far.
  struct Findings {
    bool meets_trained = false;  ///< A captured array requires gradients.
    bool calls_grad = false;
    /// What it did that may be refused only because the function trains.
    const char* obstacle = nullptr;
    std::set<const Storage*> late_variables = {};  ///< They were first taken for constants.
    Cut captured_cut = {};
  } findings;
  Training training;
  /// Whether its program needs more than its inputs, or gives more than its results.
  bool trains() const {
    return findings.calls_grad || !training.sources.empty() || !mode_.tracked_inputs.empty();
  }
  /// An input that follows the caller's.
  Value* add_source(Training::Source source);
  /// After `set_outputs`: adds the inputs and outputs for `training.roots` and `training.targets`.
  void add_backward_half();

  Arrays trace(const Op& op, ArraySpan inputs, std::span<const Output> outputs) override;
  Arrays trace_gradients(const NDArray& output, const NDArray& seed, const Arrays& inputs) override;
  NDArray trace_variable(const NDArray& array) override;

  /// Offers each node to `rule` in order. The calls that the rule makes go in after that node, and
  /// bear its name.
  void rewrite(Rule rule);
  /// Inside a rule: makes one call that is valid whenever the nodes that it replaces are, and has
  /// the shape of their result. No new set of sizes then needs to infer that.
  NDArray call_instead(const Op& op, const Arrays& inputs);
  /// Inside a rule: the calls that follow bear the name of `absorbed` too.
  void include_name(const Node& absorbed);
  /// Inside a rule: the calls that follow are not lowered to bf16.
  void keep_precision();
  void clear_name() { label_ = {}; }
  /// Inside a rule: the calls that follow have the name and the settings of `model`.
  void act_as(const Node& model);
  /// Inside a rule: replaces all the outputs of the node.
  void replace_outputs(const Arrays& with);
  /// A new value that holds the same elements. See `Alias`.
  Value* distinct(Value* value) { return alias(value, ++aliases_); }

  /// The placeholder of a value; undefined for null.
  NDArray array(Value* value);
  Arrays arrays(const std::vector<Value*>& values);

  const std::vector<Node*>& nodes() const { return order_; }
  const std::vector<Value*>& inputs() const { return inputs_; }
  const std::vector<Value*>& outputs() const { return outputs_; }
  std::vector<Watch> take_watches();
  Value* value_of(const NDArray& array);

 private:
  struct Variable {
    size_t source;
    Value* current;
    Value* written = nullptr;
    std::vector<Value*> earlier = {};  ///< What `current` was before each write.
  };

  /// Null for an array that is a constant, which one that `changes` never is.
  Variable* variable_for(const NDArray& array, bool changes);
  bool is_captured(const NDArray& array) const;
  bool can_overwrite(const NDArray& array) const;
  void write_variable(const NDArray& array, Value* value);
  void add_updates();
  /// As `value_of`, behind an alias if a gradient stops at this array.
  Value* operand_of(const NDArray& array);
  Value* alias(Value* value, int64_t number);
  Value* add_value(const Desc& desc, Sizes shape);
  Value* value_of(ConstantPointer constant);
  Arrays fold(const Op& op, const std::vector<Value*>& inputs, const Descs& outputs);
  Arrays append(const Op& op, std::vector<Value*> inputs, const Descs& outputs);
  Arrays call(const Op& op, std::vector<Value*> inputs, const Descs& outputs);
  NDArray serve(const Op& op, const NDArray& result, const Output& request);
  Label relative_label() const;
  void replace(Value* old, Value* with);
  void kill_if_unused(Node* first);
  void sweep();

  std::shared_ptr<SizeTable> sizes_ = std::make_shared<SizeTable>();
  std::deque<Value> values_;
  std::deque<Node> nodes_;
  std::vector<Node*> order_;
  std::vector<Value*> inputs_;
  std::vector<Value*> outputs_;

  std::unordered_map<const Constant*, Value*> constants_;
  std::map<std::pair<Numbers, std::vector<Polynomial>>, Value*> size_arrays_;
  std::unordered_map<const Storage*, Watch> watches_;
  std::map<std::vector<int64_t>, Node*> calls_;
  /// Placeholders hold it weakly, and so know when they have outlived the graph.
  std::shared_ptr<Graph*> identity_ = std::make_shared<Graph*>(this);

  TraceMode mode_;
  NewStorages new_storages_;
  std::multimap<const Storage*, Variable> variables_;
  /// For placeholders that were told to require gradients.
  std::map<std::pair<std::shared_ptr<GradientNode>, Value*>, Value*> leaves_;
  /// Arrays with elements of which views were taken; and those that a write has made placeholders,
  /// as they were before.
  std::set<std::weak_ptr<detail::Array>, std::owner_less<>> viewed_;
  std::vector<std::pair<std::weak_ptr<detail::Array>, detail::Array>> rebound_;
  int64_t aliases_ = 0;
  bool recomputes_;
  bool has_written_ = false;

  Demands demands_;
  size_t outer_name_size_;
  const Node* rewriting_ = nullptr;
  bool is_instead_ = false;
  Label label_;
};

}  // namespace tenon
