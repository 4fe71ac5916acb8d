#include "compile/training/differentiate.hpp"

#include <algorithm>
#include <unordered_set>

#include "compile/training/marks.hpp"
#include "compile/training/recomputation.hpp"
#include "core/errors.hpp"
#include "core/shapes.hpp"
#include "ops/gather.hpp"
#include "ops/views.hpp"
#include "tenon/creation.hpp"
#include "tenon/ops/binary.hpp"
#include "tenon/ops/concat.hpp"
#include "tenon/ops/views.hpp"

namespace tenon {
namespace {

std::string call_text(const Node& node) {
  const std::string& name = node.label.name;
  return name.empty() ? text(node.op->name()) : text("'", name, "' (", node.op->name(), ")");
}

NDArray no_gradient(const Shape& shape, DType dtype) {
  return broadcast_to(zeros({}, dtype), shape);
}

/// The gradient at one value, while its parts come in.
class Total {
 public:
  void add_whole(const NDArray& part) { sum_ = sum_.defined() ? sum_ + part : part; }

  /// Slices that lie side by side, as those of a split do, are later joined without a sum.
  void add_slice(const Slice& slice, const Shape& whole, const NDArray& part) {
    if (part.size() == 0) return;
    const size_t axis = normalize_axis(slice.axis, whole.size());
    const int64_t start =
        std::max<int64_t>(slice.start < 0 ? slice.start + whole[axis] : slice.start, 0);
    if (slice.step == 1) return slices_[axis].push_back({start, part});
    std::vector<int64_t> positions;
    for (int64_t i = 0; i < part.shape()[axis]; ++i) positions.push_back(start + i * slice.step);
    add_whole(apply(GatherBackward{slice.axis, whole[axis]}, {part, from_vector(positions)}));
  }

  NDArray finish(const Desc& desc) {
    for (auto& [axis, parts] : std::exchange(slices_, {})) {
      std::ranges::stable_sort(parts, {}, &Part::start);
      while (!parts.empty()) add_whole(join_some(parts, axis, desc));
    }
    return sum_.defined() ? sum_ : no_gradient(desc.shape, desc.dtype);
  }

 private:
  struct Part {
    int64_t start;
    NDArray gradient;
  };

  /// Takes out parts that do not overlap, and joins them with zeros between.
  static NDArray join_some(std::vector<Part>& parts, size_t axis, const Desc& desc) {
    Arrays pieces;
    int64_t end = 0;
    const auto skip_to = [&](int64_t position) {
      Shape gap = desc.shape;
      gap[axis] = position - end;
      if (position > end) pieces.push_back(no_gradient(gap, desc.dtype));
    };
    for (Part& part : std::exchange(parts, {})) {
      if (part.start < end) {
        parts.push_back(std::move(part));
        continue;
      }
      skip_to(part.start);
      end = part.start + pieces.emplace_back(part.gradient).shape()[axis];
    }
    skip_to(desc.shape[axis]);
    return concat(pieces, static_cast<int64_t>(axis));
  }

  NDArray sum_;
  std::map<size_t, std::vector<Part>> slices_;
};

/// One walk backwards over the nodes that come before a `Gradients` node.
class GraphWalk {
 public:
  GraphWalk(Graph& graph, const Node& request)
      : graph_(graph),
        request_(request),
        root_count_(request.op->as<Gradients>()->roots),
        forward_(graph.nodes().begin(), graph.nodes().end() - 1),
        needed_(request.inputs.begin() + 2 * root_count_, request.inputs.end()),
        values_(graph, forward_) {
    for (const Node* node : forward_) {
      if (!passes_on(*node)) continue;
      for (size_t i = 0; i < node->outputs.size(); ++i) {
        if (passes_gradient(*node, i)) needed_.insert(node->outputs[i]);
      }
    }
  }

  Arrays run() {
    for (int64_t i = 0; i < root_count_; ++i)
      totals_[request_.inputs[i]].add_whole(graph_.array(request_.inputs[root_count_ + i]));
    for (auto node = forward_.rbegin(); node != forward_.rend(); ++node) {
      const auto is_reached = [&](const Value* value) { return totals_.contains(value); };
      if (!passes_on(**node) || std::ranges::none_of((*node)->outputs, is_reached)) continue;
      require<Unsupported>((*node)->op->is_differentiable(), "grad: ", call_text(**node),
                           " is not differentiable");
      try {
        pass_back(**node);
      } catch (...) {
        rethrow_within(text("the gradient of ", call_text(**node)));
      }
    }
    Arrays gradients;
    for (const Value* target : std::span(request_.inputs).subspan(2 * root_count_))
      gradients.push_back(totals_[target].finish(target->desc));
    return gradients;
  }

 private:
  bool needs(const Value* value) const { return needed_.contains(value); }

  bool passes_on(const Node& node) const {
    return !node.op->is(Alias::names) && !node.op->is(Gradients::names) &&
           std::ranges::any_of(node.inputs, [&](const Value* input) { return needs(input); });
  }

  GradientArgs arguments_of(const Node& node) {
    const OpNames& names = node.op->names();
    GradientArgs args;
    uint64_t tracked = 0;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const Value* input = node.inputs[i];
      args.wanted.push_back(needs(input));
      args.input_descs.push_back(input ? Desc(input->desc.shape, input->desc.dtype) : Desc());
      if (i < 64 && needs(input)) tracked |= uint64_t{1} << i;
    }
    const auto saved = [&](Value* value, std::string_view name) {
      return value && node.op->saves(name, tracked) ? values_.for_gradient(value) : NDArray();
    };
    for (size_t i = 0; i < node.inputs.size(); ++i)
      args.inputs.push_back(saved(node.inputs[i], names.inputs[i]));
    for (size_t i = 0; i < node.outputs.size(); ++i)
      args.outputs.push_back(saved(node.outputs[i], names.outputs[i]));
    graph_.act_as(node);
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      const Value* output = node.outputs[i];
      args.output_gradients.push_back(
          passes_gradient(node, i) ? totals_[output].finish(output->desc) : NDArray());
    }
    return args;
  }

  void pass_back(const Node& node) {
    const GradientArgs args = arguments_of(node);
    if (const auto* slice = node.op->as<Slice>()) {
      return totals_[node.inputs[0]].add_slice(*slice, node.inputs[0]->desc.shape,
                                               args.output_gradients[0]);
    }
    const Arrays gradients = node.op->gradient(args);
    for (size_t i = 0; i < std::min(gradients.size(), node.inputs.size()); ++i) {
      if (!gradients[i].defined() || !args.wanted[i]) continue;
      const Desc& input = args.input_descs[i];
      require(gradients[i].shape() == input.shape && gradients[i].dtype() == input.dtype,
              node.op->names().inputs[i], " must be ", to_string(input), ", but is ",
              gradients[i].dtype(), gradients[i].shape());
      totals_[node.inputs[i]].add_whole(gradients[i]);
    }
  }

  Graph& graph_;
  const Node& request_;
  int64_t root_count_;
  std::vector<Node*> forward_;
  std::unordered_set<const Value*> needed_;
  Recomputation values_;
  std::unordered_map<const Value*, Total> totals_;
};

bool has_node(const Graph& graph, const OpNames& type) {
  return std::ranges::any_of(graph.nodes(), [&](const Node* node) { return node->op->is(type); });
}

}  // namespace

bool passes_gradient(const Node& node, size_t output) {
  const OpNames& names = node.op->names();
  return is_floating(node.outputs[output]->desc.dtype) && !node.op->is(Alias::names) &&
         !names.untracked.contains(names.outputs[output]);
}

void plan_backward_half(Graph& graph) {
  Training& training = graph.training;
  std::vector<size_t> targets = graph.mode().tracked_inputs;
  for (size_t i = 0; graph.mode().trains && i < training.sources.size(); ++i) {
    if (training.sources[i].requires_grad) targets.push_back(training.caller_inputs + i);
  }
  // For each value that depends on a target, a node on the way that has no gradient, or null.
  std::unordered_map<const Value*, const Node*> obstacles;
  for (const size_t target : targets) obstacles[graph.inputs()[target]] = nullptr;
  for (const Node* node : graph.nodes()) {
    std::optional<const Node*> obstacle;
    for (const Value* input : node->inputs) {
      const auto found = obstacles.find(input);
      if (found != obstacles.end() && obstacle.value_or(nullptr) == nullptr)
        obstacle = found->second;
    }
    if (obstacle == nullptr && !node->op->is_differentiable()) obstacle = node;
    for (size_t i = 0; obstacle && i < node->outputs.size(); ++i) {
      if (passes_gradient(*node, i)) obstacles[node->outputs[i]] = *obstacle;
    }
  }
  for (size_t result = 0; result < training.result_count; ++result) {
    const auto found = obstacles.find(graph.outputs()[result]);
    if (found == obstacles.end()) continue;
    if (found->second != nullptr)
      training.blocked.push_back({result, call_text(*found->second)});
    else if (!graph.mode().refusal.empty())
      training.blocked.push_back(
          {result, text("the compiled function (", graph.mode().refusal, ")")});
    else
      training.roots.push_back(result);
  }
  if (training.roots.empty()) return;
  training.targets = std::move(targets);
  graph.add_backward_half();
}

bool has_gradients_to_find(const Graph& graph) { return has_node(graph, Gradients::names); }

bool has_inner_targets(const Graph& graph) {
  const auto is_inner = [](const Value* value) {
    return value->producer != nullptr && !value->producer->op->is(Alias::names);
  };
  return std::ranges::any_of(graph.nodes(), [&](const Node* node) {
    const auto* request = node->op->as<Gradients>();
    return request &&
           std::ranges::any_of(std::span(node->inputs).subspan(2 * request->roots), is_inner);
  });
}

void differentiate(Graph& graph) {
  if (!has_gradients_to_find(graph)) return;
  graph.training.has_gradients = true;
  graph.rewrite([](Graph& same, const Node& node) {
    if (!node.op->is(Gradients::names)) return NDArray();
    Arrays gradients = GraphWalk(same, node).run();
    // To later walks they are constants, and to a lower precision they are f32 as eager ones are.
    same.keep_precision();
    for (NDArray& gradient : gradients)
      gradient = same.array(same.distinct(same.value_of(gradient)));
    same.replace_outputs(gradients);
    return NDArray();
  });
}

void drop_aliases(Graph& graph, bool all) {
  if (!has_node(graph, Alias::names)) return;
  graph.rewrite([&](Graph& same, const Node& node) {
    const auto* alias = node.op->as<Alias>();
    return alias != nullptr && (all || alias->number == 0) ? same.array(node.inputs[0]) : NDArray();
  });
}

}  // namespace tenon
