#include <algorithm>
#include <cmath>

#include "compile/passes.hpp"
#include "ops/batch_norm.hpp"
#include "ops/conv.hpp"
#include "ops/pool.hpp"
#include "runtime/dispatch/plan.hpp"
#include "runtime/operator/chain.hpp"

namespace tenon {
namespace {

/// A chain in the making, with its inputs.
struct Links {
  void append(const Node& node) {
    if (inputs.empty()) inputs.push_back(node.inputs[0]);
    Chain::Stage& stage = stages.emplace_back(Chain::Stage{node.op});
    for (size_t i = 1; i < node.inputs.size(); ++i) {
      stage.operands.push_back(node.inputs[i] != nullptr ? inputs.size() : 0);
      if (node.inputs[i] != nullptr) inputs.push_back(node.inputs[i]);
    }
  }

  std::vector<Chain::Stage> stages;
  std::vector<Value*> inputs;
};

bool is_taken(const Chain& chain, const std::vector<Value*>& inputs,
              const ActiveSettings& settings) {
  std::vector<const Desc*> descs;
  descs.reserve(inputs.size());
  for (const Value* input : inputs) descs.push_back(&input->desc);
  const Query query{
      .op = chain, .inputs = descs, .settings = settings, .relaxed_nan = true, .non_finite = true};
  return make_plan(query)->backend != Backend::reference;
}

/// A chain keeps no open sizes in its stages, and its kernel is chosen for the sizes of its
/// weights.
bool is_fixed_enough(const Node& node) {
  const auto is_open = [](const Value* value) { return value && has_open(value->sizes); };
  const auto weights =
      std::span(node.inputs).subspan(1).first(std::min<size_t>(node.inputs.size() - 1, 2));
  const auto* conv = node.op->as<Conv>();
  // Whether the kernel takes a dilation depends on the size of the image.
  if (conv != nullptr && conv->options.dilation.product() > 1 && is_open(node.inputs[0]))
    return false;
  return node.op->open_attributes().empty() && std::ranges::none_of(weights, is_open);
}

/// Whether some stage is depthwise or a pool. Asking this first spares other layers a condition.
bool could_slide(const std::vector<Chain::Stage>& stages) {
  return std::ranges::any_of(stages, [](const Chain::Stage& stage) {
    const auto* conv = stage.op->as<Conv>();
    return conv == nullptr || conv->options.groups > 1;
  });
}

/// The only condition that a chain's kernel puts on the size of its images.
bool has_rows_for_all_threads(const Node& last) {
  const Sizes& y = last.output()->sizes;
  return !has_open(last.inputs[0]->sizes) ||
         y[0] * y[2] >= Chain::fewest_rows * last.settings.threads;
}

/// A chain applies a batch norm as x * gain + shift, which overflows if mean * gain does.
bool has_finite_shift(Graph& graph, const Node& node) {
  const auto is_known = [](const Value* value) {
    return value == nullptr || (value->constant && value->desc.dtype == DType::f32);
  };
  if (!std::all_of(node.inputs.begin() + 1, node.inputs.end(), is_known)) return true;
  const auto elements = [&](size_t i) { return graph.array(node.inputs[i]).to_vector<float>(); };
  const std::vector<float> mean = elements(3);
  const std::vector<float> variance = elements(4);
  const std::vector<float> scale = node.inputs[1] ? elements(1) : std::vector(mean.size(), 1.0F);
  const auto epsilon = static_cast<float>(node.op->as<BatchNorm>()->epsilon);
  for (size_t i = 0; i < mean.size(); ++i) {
    if (!std::isfinite(mean[i] * (scale[i] / std::sqrt(variance[i] + epsilon)))) return false;
  }
  return true;
}

}  // namespace

NDArray fuse_chain(Graph& graph, const Node& node) {
  const Node* before = node.inputs[0]->uses == 1 ? node.inputs[0]->producer : nullptr;
  if (before == nullptr || (!node.op->is(Conv::names) && !node.op->is(MaxPool::names))) return {};
  // A chain runs on native kernels, so it must not take work from a backend that was asked for.
  if (node.settings.backend == Backend::onednn || node.output()->desc.dtype != DType::f32)
    return {};

  Links links;
  if (const Chain* chain = Chain::from(*before->op)) {
    links = {chain->stages(), before->inputs};
  } else if (before->op->is(Conv::names) || before->op->is(BatchNorm::names)) {
    links.append(*before);
  } else {
    return {};
  }
  if (!is_fixed_enough(*before) || !is_fixed_enough(node)) return {};
  links.append(node);
  const Chain chain(links.stages);
  const bool slides = !links.stages[0].op->is(BatchNorm::names);
  if (slides && !(could_slide(links.stages) && has_rows_for_all_threads(node))) return {};
  if (!is_taken(chain, links.inputs, node.settings)) return {};
  if (before->op->as<BatchNorm>() != nullptr && !has_finite_shift(graph, *before)) return {};
  graph.include_name(*before);
  return graph.call_instead(chain, graph.arrays(links.inputs));
}

}  // namespace tenon
