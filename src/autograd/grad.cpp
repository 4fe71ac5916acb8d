#include <algorithm>
#include <functional>
#include <unordered_map>
#include <utility>

#include "autograd/node.hpp"
#include "core/errors.hpp"
#include "ops/views.hpp"
#include "runtime/dispatch/recording.hpp"
#include "tenon/autograd.hpp"
#include "tenon/creation.hpp"
#include "tenon/ops/binary.hpp"
#include "tenon/settings.hpp"

namespace tenon {
namespace {

using Edge = GradientNode::Edge;

/// Whether nothing else can see a write to the array.
bool is_private(const NDArray& array) {
  return detail::Access::get(array).use_count() == 1 && inside(array).storage.use_count() == 1 &&
         array.is_writable() && !storage_of(array).is_exposed();
}

void accumulate(NDArray& total, NDArray part) {
  if (!total.defined()) {
    total = std::move(part);
    return;
  }
  if (!is_private(total)) std::swap(total, part);
  const Output out = is_private(total) ? Request::in_place : Request::write;
  total = add(total, part, out);
}

void require_like(const NDArray& array, const Desc& model, std::string_view role) {
  require(array.shape() == model.shape && array.dtype() == model.dtype, role, " must be ",
          model.dtype, model.shape, ", but is ", array.dtype(), array.shape());
}

/// One walk from an output back to the inputs that were asked for.
class Walk {
 public:
  /// Is given a target's position, and its gradient if it has one.
  using Finish = std::function<void(size_t target, NDArray gradient)>;

  Walk(const Edge& root, std::vector<Edge> targets) : targets_(std::move(targets)) {
    collect(root.node.get());
    for (size_t i = 0; i < targets_.size(); ++i)
      visits_[targets_[i].node.get()].targets.push_back(i);
    std::ranges::sort(order_, {}, &GradientNode::sequence);
    for (GradientNode* node : order_) {
      visits_[node].passes_on =
          std::ranges::any_of(node->inputs, [&](const Edge& edge) { return needs(edge); });
      for (const Edge& edge : node->inputs) {
        if (needs(edge)) ++visits_[edge.node.get()].awaited;
      }
    }
  }

  /// Throws before anything is computed or freed, if a call on the way cannot give its gradient.
  void validate() {
    for (GradientNode* node : order_) {
      if (!visits_[node].passes_on) continue;
      const OpNames& names = node->op->names();
      require<Unsupported>(node->op->is_differentiable(), names.op, " is not differentiable");
      require(!node->released, "an earlier grad freed the arrays that ", names.op,
              " saved; set keep_graph to walk the same calls twice");
      require_intact(*node, node->saved_inputs, names.inputs);
      require_intact(*node, node->saved_outputs, names.outputs);
    }
  }

  void run(const Edge& root, NDArray seed, bool keep_graph, Finish finish) {
    finish_ = std::move(finish);
    gradient_at(root) = std::move(seed);
    for (const Edge& target : targets_) finish_if_complete(target);
    for (auto node = order_.rbegin(); node != order_.rend(); ++node) {
      if (visits_[*node].passes_on) pass_back(**node, keep_graph);
    }
  }

 private:
  NDArray& gradient_at(const Edge& edge) {
    Arrays& gradients = visits_[edge.node.get()].gradients;
    if (gradients.size() <= edge.output) gradients.resize(edge.output + 1);
    return gradients[edge.output];
  }

  struct Visit {
    std::vector<size_t> targets;  ///< The positions of those that it gave.
    bool passes_on = false;
    size_t awaited = 0;  ///< The edges to it along which no gradient has come yet.
    Arrays gradients;
  };

  void collect(GradientNode* root) {
    order_.push_back(root);
    visits_[root];
    for (size_t next = 0; next < order_.size(); ++next) {
      for (const Edge& edge : order_[next]->inputs) {
        if (edge.node && visits_.try_emplace(edge.node.get()).second)
          order_.push_back(edge.node.get());
      }
    }
  }

  bool needs(const Edge& edge) {
    if (!edge.node) return false;
    const Visit& visit = visits_[edge.node.get()];
    return !visit.targets.empty() || visit.passes_on;
  }

  static void require_intact(const GradientNode& node,
                             const std::vector<GradientNode::Saved>& saved, const NameList& names) {
    for (size_t i = 0; i < saved.size(); ++i) {
      const NDArray& array = saved[i].array;
      if (!array.defined()) continue;
      const Storage& storage = storage_of(array);
      require(saved[i].snapshot.defined() ? !storage.is_written_since(saved[i].version)
                                          : storage.is_unchanged_since(saved[i].version),
              "the array '", names[i], "' that ", node.op->name(),
              " saved for its gradient was overwritten");
    }
  }

  static Arrays arrays_of(const std::vector<GradientNode::Saved>& saved) {
    Arrays arrays;
    for (const auto& one : saved)
      arrays.push_back(one.snapshot.defined() ? one.snapshot : one.array);
    return arrays;
  }

  GradientArgs take_arguments(GradientNode& node, bool keep_graph) {
    Visit& visit = visits_[&node];
    GradientArgs args{arrays_of(node.saved_inputs), arrays_of(node.saved_outputs), node.input_descs,
                      std::exchange(visit.gradients, {})};
    args.output_gradients.resize(node.output_descs.size());
    for (size_t i = 0; i < node.output_descs.size(); ++i) {
      const Desc& output = node.output_descs[i];
      NDArray& gradient = args.output_gradients[i];
      if (output && !gradient.defined()) gradient = zeros(output.shape, output.dtype);
    }
    for (const Edge& edge : node.inputs) args.wanted.push_back(needs(edge));
    if (!keep_graph && node.saves_arrays) {
      node.saved_inputs.clear();
      node.saved_outputs.clear();
      node.released = true;
    }
    return args;
  }

  /// A slice's gradient is zero outside it. Spelling that out for each of an array's many slices
  /// would cost the square of their number.
  bool add_to_own_part(const GradientNode& node, const NDArray& gradient) {
    const auto* const slice = node.op->as<Slice>();
    if (slice == nullptr) return false;
    NDArray& total = gradient_at(node.inputs[0]);
    if (!total.defined()) return false;
    if (!is_private(total)) total = total.copy();
    const NDArray part = apply(*slice, {total});
    add(part, gradient, part);
    return true;
  }

  void finish_if_complete(const Edge& edge) {
    Visit& visit = visits_[edge.node.get()];
    if (visit.awaited > 0) return;
    const std::vector<size_t> finished = std::exchange(visit.targets, {});
    Arrays gradients;
    for (const size_t target : finished) gradients.push_back(gradient_at(targets_[target]));
    if (!visit.passes_on) visit.gradients.clear();
    for (size_t i = 0; i < finished.size(); ++i) finish_(finished[i], std::move(gradients[i]));
  }

  void pass_back(GradientNode& node, bool keep_graph) {
    try {
      const Scope scope = Scope::named(node.name);
      GradientArgs args = take_arguments(node, keep_graph);
      std::vector<bool> is_awaited = args.wanted;
      const auto deliver = [&](size_t i, NDArray gradient) {
        if (!is_awaited[i]) return;
        is_awaited[i] = false;
        if (gradient.defined()) {
          require_like(gradient, node.input_descs[i], node.op->names().inputs[i]);
          accumulate(gradient_at(node.inputs[i]), std::move(gradient));
        }
        --visits_[node.inputs[i].node.get()].awaited;
        finish_if_complete(node.inputs[i]);
      };
      Arrays gradients;
      if (const auto* program = dynamic_cast<const ProgramCall*>(node.op.get()))
        program->pass_back(args, deliver);
      else if (!add_to_own_part(node, args.output_gradients[0]))
        gradients = node.op->gradient(std::exchange(args, {}));
      gradients.resize(node.inputs.size());
      for (size_t i = 0; i < gradients.size(); ++i) deliver(i, std::move(gradients[i]));
    } catch (...) {
      rethrow_within(text("the gradient of ", node.op->name()));
    }
  }

  std::vector<Edge> targets_;
  Finish finish_;
  std::vector<GradientNode*> order_;
  std::unordered_map<const GradientNode*, Visit> visits_;
};

NDArray seed_for(const NDArray& output, const NDArray& given) {
  if (given.defined()) {
    require_like(given, {output.shape(), output.dtype()}, "output_gradient");
    return given.detach();
  }
  require(output.size() == 1, "the output has shape ", output.shape(),
          ", so it needs an output_gradient; or reduce it to one element");
  return ones(output.shape(), output.dtype());
}

void require_uncut(const NDArray& output, const Arrays& inputs) {
  const Cut cut = has_lost_its_origin(output) ? cut_behind(output) : cut_on(output);
  for (size_t i = 0; i < inputs.size(); ++i) {
    require(!cut.contains(inside(inputs[i]).origin), "input ", i,
            " reaches the output through a compiled function or a model that passes no gradient. "
            "None passes a model from load_onnx (use load_trainable), a function that reads the "
            "elements of a trained array, or results that were written into other arrays or "
            "overwritten. Detach such results if they are meant as constants");
  }
}

Arrays walk_back(const NDArray& output, const Arrays& inputs, const GradOptions& options) {
  require_uncut(output, inputs);
  const Edge root = edge_of(output);
  require(root.node != nullptr,
          "the output was not computed from an array that requires gradients");
  std::vector<Edge> targets;
  for (size_t i = 0; i < inputs.size(); ++i) {
    targets.push_back(edge_of(inputs[i]));
    require(targets[i].node != nullptr, "input ", i, " does not require gradients");
  }

  const NoGrad no_grad;
  // Each gradient has the dtype that its forward call was given.
  const Scope as_recorded({.precision = Precision::f32});
  const Arrays& totals = options.accumulate_into;
  Arrays gradients(inputs.size());
  const auto complete = [&](size_t i) {
    NDArray& gradient = gradients[i];
    if (!gradient.defined()) gradient = zeros(inputs[i].shape(), inputs[i].dtype());
    if (!totals.empty())
      gradient = add(totals[i], gradient, totals[i]);
    else if (!gradient.is_contiguous() || !is_private(gradient))
      gradient = gradient.copy();
  };
  {
    Walk walk(root, std::move(targets));
    walk.validate();
    walk.run(root, seed_for(output, options.output_gradient), options.keep_graph,
             [&](size_t i, NDArray gradient) {
               gradients[i] = std::move(gradient);
               if (!options.on_gradient) return;
               complete(i);
               options.on_gradient(i, gradients[i]);
             });
  }
  // Unless someone listens, a walk that throws has added to no total.
  for (size_t i = 0; !options.on_gradient && i < inputs.size(); ++i) complete(i);
  return gradients;
}

Arrays differentiate(const NDArray& output, const Arrays& inputs, const GradOptions& options) {
  const Arrays& totals = options.accumulate_into;
  require(totals.empty() || totals.size() == inputs.size(), "accumulate_into has ", totals.size(),
          " arrays for ", inputs.size(), " inputs");
  for (size_t i = 0; i < totals.size(); ++i) {
    require_like(totals[i], {inputs[i].shape(), inputs[i].dtype()},
                 text("accumulate_into[", i, "]"));
    require_writable(totals[i]);
  }
  Tracer* const tracer = current_tracer();
  if (tracer == nullptr) return walk_back(output, inputs, options);

  require<Unsupported>(!options.on_gradient,
                       "on_gradient cannot be called by a compiled function; "
                       "compile the forward pass alone, and call grad outside it");
  Arrays gradients =
      tracer->trace_gradients(output, seed_for(output, options.output_gradient), inputs);
  for (size_t i = 0; i < totals.size(); ++i) gradients[i] = add(totals[i], gradients[i], totals[i]);
  return gradients;
}

}  // namespace

Arrays grad(const NDArray& output, const Arrays& inputs, const GradOptions& options) {
  try {
    return differentiate(output, inputs, options);
  } catch (...) {
    rethrow_within("grad");
  }
}

NamedArrays grad(const NDArray& output, const NamedArrays& inputs, const GradOptions& options) {
  for (const auto& [name, input] : inputs) {
    require(input.defined() && (input.requires_grad() || inside(input).traced), "grad: input '",
            name, "' does not require gradients");
  }
  Arrays gradients = grad(output, inputs.arrays(), options);
  NamedArrays named;
  for (const auto& [name, input] : inputs) {
    NDArray& gradient = gradients[named.size()];
    named[name] = std::move(gradient);
  }
  return named;
}

}  // namespace tenon
