#include "compile/passes/lower_precision.hpp"

#include <algorithm>
#include <functional>
#include <unordered_set>
#include <utility>

#include "compile/passes/ranges.hpp"
#include "core/errors.hpp"
#include "ops/pad.hpp"
#include "runtime/dispatch/precision.hpp"

namespace tenon {
namespace {

/// Whether `name` is that of the call or of a scope around it.
bool is_within(std::string_view call, std::string_view name) {
  return call.starts_with(name) && (call.size() == name.size() || call[name.size()] == '/');
}

/// Whether a number that the node is given, such as the lowest float in a mask, would turn infinite
/// in these dtypes. A layer's large weight is not read for this.
bool would_overflow(const Node& node, const std::vector<DType>& dtypes) {
  if (const auto* pad = node.op->as<Pad>(); pad != nullptr && overflows_bf16(pad->options.value))
    return true;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const Value* input = node.inputs[i];
    if (input == nullptr || !input->constant || input->desc.dtype != DType::f32 ||
        dtypes[i] != DType::bf16) {
      continue;
    }
    const bool is_large_weight =
        input->desc.size() > cheap_to_read && node.op->names().inputs[i] == "weight";
    if (!is_large_weight && overflows_bf16(*input->constant)) return true;
  }
  return false;
}

/// The choice of dtypes compares the operands' sizes, and must not turn on an open one's sample.
Desc smallest_desc(const Value& value) {
  Shape shape;
  for (const Size& size : value.sizes) shape.push_back(size.is_open() ? 2 : size.value());
  return {shape, value.desc.dtype};
}

/// Each lowered node is followed by a cast back to f32. Later ones read from before that cast, and
/// so it dies unless some reader needs f32.
class Narrowing {
 public:
  NDArray rewrite(Graph& graph, const Node& node) {
    if (latest_ != nullptr) widened_.insert(std::exchange(latest_, nullptr)->replacement);
    if (node.settings.precision != Precision::bf16 || node.output()->desc.dtype != DType::f32 ||
        std::any_of(node.outputs.begin() + 1, node.outputs.end(), std::mem_fn(&Value::uses))) {
      return {};
    }
    std::vector<Value*> sources = node.inputs;
    Descs descs;
    for (Value*& source : sources) {
      if (widened_.contains(source)) source = source->producer->inputs[0];
      descs.push_back(source != nullptr ? smallest_desc(*source) : Desc());
    }
    const std::vector<DType> dtypes = mixed_dtypes(*node.op, descs);
    if (would_overflow(node, dtypes)) return {};
    bool changes = false;
    Arrays inputs = graph.arrays(node.inputs);
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!descs[i] || dtypes[i] != DType::bf16 || inputs[i].dtype() != DType::f32) continue;
      inputs[i] = graph.array(sources[i]).astype(DType::bf16);
      changes = true;
    }
    if (!changes) return {};
    const NDArray result = dispatch_one(*node.op, inputs);
    if (result.dtype() == DType::bf16) latest_ = node.output();
    return result.astype(DType::f32);
  }

 private:
  const Value* latest_ = nullptr;  ///< The value whose replacement joins `widened_` next.
  std::unordered_set<const Value*> widened_;
};

/// Gives a name that fits no node, if there is one.
std::optional<std::string> keep_named(std::span<Node* const> nodes,
                                      const std::vector<std::string>& names,
                                      const std::string& prefix) {
  const auto keep = [&](const std::string& name) {
    bool is_found = false;
    for (Node* node : nodes) {
      if (name.empty() || !is_within(node->label.name, prefix + name)) continue;
      node->settings.precision = Precision::f32;
      is_found = true;
    }
    return is_found;
  };
  std::optional<std::string> unknown;
  for (const std::string& name : names) {
    if (keep(name)) continue;
    // The name of a fused step, as a profile shows it.
    for (size_t begin = 0; begin <= name.size();) {
      const size_t end = std::min(name.find('+', begin), name.size());
      const std::string part = name.substr(begin, end - begin);
      if (!keep(part) && !unknown) unknown = part;
      begin = end + 1;
    }
  }
  return unknown;
}

}  // namespace

void keep_in_f32(Graph& graph, const std::vector<std::string>& names) {
  const std::optional<std::string> unknown = keep_named(graph.nodes(), names, "");
  require(!unknown, "keep_f32: no call or scope of the function is named '", unknown.value_or(""),
          "'");
}

void keep_in_f32(std::span<Node* const> nodes, const std::vector<std::string>& names,
                 const std::string& scope) {
  keep_named(nodes, names, scope.empty() ? scope : scope + '/');
}

void lower_precision(Graph& graph) {
  const auto asks = [](const Node* node) { return node->settings.precision == Precision::bf16; };
  if (std::ranges::none_of(graph.nodes(), asks) || !can_lower_precision()) return;
  Narrowing narrowing;
  graph.rewrite([&](Graph& same, const Node& node) { return narrowing.rewrite(same, node); });
}

}  // namespace tenon
