#include <atomic>
#include <unordered_map>
#include <utility>

#include "autograd/node.hpp"
#include "core/copy.hpp"
#include "core/errors.hpp"
#include "core/parallel.hpp"
#include "core/settings.hpp"
#include "runtime/dispatch/recording.hpp"
#include "tenon/compile.hpp"

namespace tenon {
namespace {

constinit std::atomic<uint64_t> next_sequence = 0;

GradientNode::Saved save(GradientNode& node, const NDArray& array, std::string_view name) {
  uint64_t tracked = 0;
  for (size_t i = 0; i < std::min<size_t>(node.inputs.size(), 64); ++i)
    tracked |= node.inputs[i].node ? uint64_t{1} << i : 0;
  if (!array.defined() || !node.op->saves(name, tracked)) return {};
  node.saves_arrays = true;
  Storage& storage = storage_of(array);
  GradientNode::Saved saved{array.detach(), storage.version()};
  if (!storage.is_exposed()) {
    saved.version = storage.remembered_version();
  } else {
    const Elements elements = readable_elements(array);
    saved.snapshot = allocate({array.shape(), array.dtype()});
    const Elements copy = elements_of(saved.snapshot);
    const ThreadGuard threads(active_settings().threads);
    copy_elements(elements.desc, elements.data, copy.desc, copy.data);
  }
  return saved;
}

/// Why a call that writes these outputs cannot be recorded; null if it can.
const char* obstacle_in(const Op& op, std::span<const Output> outputs) {
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].request == Request::skip || !carries_gradient(op, i, outputs[i].array)) continue;
    const detail::Array& array = inside(outputs[i].array);
    if (outputs[i].request == Request::add)
      return "the request 'add' cannot be recorded for gradients; use add(), or NoGrad";
    if (array.origin && array.origin->aliases_leaf)
      return "an array that requires gradients can be overwritten only inside NoGrad";
    if (!array.origin && array.storage.use_count() > 1) {
      return "the output has other views, which would not learn of its gradient; let the call "
             "return a new array, or use NoGrad";
    }
  }
  return nullptr;
}

bool follow_programs(ArraySpan arrays) {
  bool has_any = false;
  for (const NDArray& array : arrays) {
    if (!array.defined() || !array.requires_grad()) continue;
    if (!inside(array).origin->follows_program) return false;
    has_any = true;
  }
  return has_any;
}

}  // namespace

GradientNode::GradientNode() : sequence(next_sequence++) {}

/// A destructor must not allocate, so the nodes that wait form a stack through their first edges.
GradientNode::~GradientNode() {
  std::shared_ptr<GradientNode> top;
  for (Edge& edge : inputs) {
    std::shared_ptr<GradientNode> next = std::move(edge.node);
    while (next || top) {
      if (next.use_count() == 1 && !next->inputs.empty()) {
        std::swap(next->inputs[0].node, top);
        std::swap(top, next);
      } else if (next) {
        next = nullptr;
      } else if (top->inputs.size() > 1) {
        next = std::move(top->inputs.back().node);
        top->inputs.pop_back();
      } else {
        top = std::exchange(top->inputs[0].node, nullptr);
      }
    }
  }
}

GradientNode::Edge edge_of(const NDArray& array) {
  if (!array.defined() || has_lost_its_origin(array)) return {};
  const detail::Array& self = inside(array);
  if (self.origin && !self.origin->aliases_leaf) {
    require(storage_of(array).is_unchanged_since(self.origin_version), "the result ", array.shape(),
            " of ", self.origin->op->name(),
            " was overwritten after it was computed, so its gradient would be wrong");
  }
  return {self.origin, self.origin_output};
}

bool follows_compiled_call(const NDArray& array) { return follow_programs({array}); }

bool has_lost_its_origin(const NDArray& array) {
  const detail::Array& self = inside(array);
  return self.origin && self.origin->follows_program &&
         !storage_of(array).is_unchanged_since(self.origin_version);
}

bool must_be_cut(const Op& op, ArraySpan inputs, std::span<const Output> outputs) {
  return follow_programs(inputs) && obstacle_in(op, outputs) != nullptr;
}

bool carries_gradient(const Op& op, size_t index, const NDArray& output) {
  return output.defined() && is_floating(output.dtype()) &&
         !op.names().untracked.contains(op.names().outputs[index]);
}

std::shared_ptr<GradientNode> make_leaf() { return std::make_shared<GradientNode>(); }

Cut cut_behind(const NDArray& array) {
  const detail::Array& self = inside(array);
  Cut cut = cut_on(array);
  if (!self.origin) return cut;
  std::vector<const std::shared_ptr<GradientNode>*> found = {&self.origin};
  std::unordered_map<const GradientNode*, int64_t> edges_to;
  for (size_t next = 0; next < found.size(); ++next) {
    for (const GradientNode::Edge& edge : (*found[next])->inputs) {
      if (edge.node && edges_to[edge.node.get()]++ == 0) found.push_back(&edge.node);
    }
  }
  // No one can ask for the gradient at a node that only these edges hold.
  std::vector<std::weak_ptr<const GradientNode>> held;
  for (const auto* node : found) {
    if (node->use_count() > edges_to[node->get()]) held.emplace_back(*node);
  }
  cut.join(Cut(std::move(held)));
  return cut;
}

NDArray& NDArray::set_requires_grad(bool required) {
  require(!required || is_floating(dtype()), "only a floating array can require gradients, not ",
          dtype());
  detail::Array& self = inside(*this);
  if (!required) {
    self.origin = nullptr;
    self.cut = {};
    if (self.storage) self.detached_from = self.storage->written_cut();
  } else if (!self.origin || self.origin->follows_program) {
    if (self.origin) self.cut = cut_behind(*this);
    self.origin = make_leaf();
    self.origin_output = 0;
    if (self.storage) self.storage->count_leaf();
  }
  return *this;
}

std::shared_ptr<GradientNode> begin_recording(const Op& op, ArraySpan inputs,
                                              std::span<const Output> outputs) {
  try {
    if (const char* obstacle = obstacle_in(op, outputs)) fail<Unsupported>(obstacle);
    auto node = std::make_shared<GradientNode>();
    node->follows_program =
        dynamic_cast<const ProgramCall*>(&op) != nullptr || follow_programs(inputs);
    node->op = op.clone();
    node->name = current_label().name;
    for (size_t i = 0; i < std::max(inputs.size(), op.names().inputs.size()); ++i) {
      const NDArray input = i < inputs.size() ? inputs[i] : NDArray();
      node->inputs.push_back(edge_of(input));
      node->input_descs.push_back(desc_of(input));
    }
    for (size_t i = 0; i < node->inputs.size(); ++i)
      node->saved_inputs.push_back(
          save(*node, i < inputs.size() ? inputs[i] : NDArray(), op.names().inputs[i]));
    const bool is_given = !outputs.empty() && outputs[0].array.defined();
    const GradientNode* source = node->inputs[0].node.get();
    node->aliases_leaf = op.is_view() && !is_given && source != nullptr && source->aliases_leaf;
    return node;
  } catch (...) {
    rethrow_within(op.name());
  }
}

void finish_recording(const std::shared_ptr<GradientNode>& node, std::span<NDArray> results,
                      std::span<const Output> outputs) {
  const Op& op = *node->op;
  node->output_descs.resize(results.size());
  node->saved_outputs.resize(results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    if (i < outputs.size() && outputs[i].request == Request::skip) continue;
    node->saved_outputs[i] = save(*node, results[i], op.names().outputs[i]);
    if (!carries_gradient(op, i, results[i])) continue;
    node->output_descs[i] = Desc(results[i].shape(), results[i].dtype());
    detail::Array& array = inside(results[i]);
    array.origin = node;
    array.origin_output = i;
    array.origin_version = array.storage->remembered_version();
  }
}

}  // namespace tenon
