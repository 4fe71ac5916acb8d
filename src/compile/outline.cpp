#include "compile/outline.hpp"

#include <algorithm>
#include <unordered_set>

#include "compile/entrances.hpp"
#include "compile/layouts.hpp"
#include "compile/match.hpp"
#include "core/shapes.hpp"
#include "ops/attention.hpp"
#include "ops/concat.hpp"
#include "ops/fused_elementwise.hpp"
#include "ops/gather.hpp"
#include "ops/matmul.hpp"
#include "ops/update.hpp"
#include "runtime/dispatch/signature.hpp"
#include "runtime/operator/copy_op.hpp"
#include "runtime/tuning/choices.hpp"
#include "tenon/compile.hpp"

namespace tenon {
namespace {

using Id = Outline::Id;

size_t bytes_read(const Graph& graph) {
  std::unordered_set<const Constant*> counted;
  size_t bytes = 0;
  for (const Node* node : graph.nodes()) {
    // A table of embeddings is large, but little of it is read.
    if (node->op->is(Gather::names)) continue;
    for (const Value* input : node->inputs) {
      if (input != nullptr && input->constant && counted.insert(input->constant.get()).second)
        bytes += input->desc.size() * size_of(input->desc.dtype);
    }
  }
  return bytes;
}

/// Matrices that share the other operand are multiplied as one, but only if they have no gaps.
bool is_batch_of_products(const Node& node) {
  if (!node.op->is(Matmul::names)) return false;
  const Sizes& a = node.inputs[0]->sizes;
  const Sizes& b = node.inputs[1]->sizes;
  return a.size() == b.size() && a.size() >= 2 &&
         same(part_of(a, 0, a.size() - 2), part_of(b, 0, b.size() - 2));
}

/// The values that some step, or a step behind a view of them, might round differently if they had
/// gaps.
std::unordered_set<const Value*> sensitive_to_gaps(const Graph& graph) {
  std::unordered_set<const Value*> values;
  for (size_t i = graph.nodes().size(); i-- > 0;) {
    const Node& node = *graph.nodes()[i];
    const Op& op = *node.op;
    const bool is_indifferent = op.is(Attention::names) || op.is(MaskedAttention::names) ||
                                is_batch_of_products(node) || op.is(Copy::names) ||
                                op.traits().only_moves || Elementwise::from(op) != nullptr ||
                                FusedElementwise::from(op) != nullptr;
    if (op.is_view() ? values.contains(node.output()) : !is_indifferent)
      values.insert(node.inputs.begin(), node.inputs.end());
  }
  return values;
}

std::vector<Outline::Cache> find_caches(const Graph& graph) {
  const std::unordered_set<const Value*> sensitive = sensitive_to_gaps(graph);
  const std::vector<Value*>& inputs = graph.inputs();
  const std::vector<Value*>& outputs = graph.outputs();
  std::vector<Outline::Cache> caches;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Node* node = made_by(outputs[i], Concat::names);
    if (node == nullptr || std::ranges::count(outputs, outputs[i]) > 1) continue;
    const auto past = std::ranges::find(inputs, node->inputs[0]);
    if (past == inputs.end() || sensitive.contains(*past) || sensitive.contains(outputs[i]))
      continue;
    caches.push_back({i, static_cast<size_t>(past - inputs.begin()),
                      normalize_axis(node->op->as<Concat>()->axis, (*past)->desc.rank())});
  }
  return caches;
}

/// Whether it is an optimiser's update whose results only go into variables. Those run last, so a
/// step that fails changes nothing.
bool is_last_update(const Graph& graph, const Node& node) {
  if (!node.op->is(SgdUpdate::names) && !node.op->is(AdamWUpdate::names)) return false;
  const auto updates = std::span(graph.outputs())
                           .subspan(graph.training.result_count, graph.training.updated.size());
  return std::ranges::all_of(node.outputs, [&](const Value* output) {
    return output->uses == std::ranges::count(updates, output);
  });
}

/// Numbers the parts of a graph.
class Flattening {
 public:
  Flattening(Graph& graph, bool fuse, Outline& outline)
      : table_(graph.sizes()), fuse_(fuse), layouts_(graph), outline_(outline) {
    outline.types.emplace_back();
    outline.values.emplace_back();
    for (const Value* input : graph.inputs()) id_of(input);
    Entrances entrances = graph.trains() ? Entrances() : find_entrances(graph);
    std::vector<const Node*> updates;
    for (const Node* node : graph.nodes()) {
      if (is_last_update(graph, *node))
        updates.push_back(node);
      else if (!node->is_backward)
        add(*node, std::move(entrances[node]));
    }
    outline.first_update = static_cast<Id>(outline.nodes.size());
    for (const Node* node : updates) add(*node, {});
    outline.first_backward = static_cast<Id>(outline.nodes.size());
    for (const Node* node : graph.nodes()) {
      if (node->is_backward) add(*node, {});
    }
    for (const Value* output : graph.outputs()) outline.outputs.push_back(id_of(output));
  }

 private:
  using Kind = Outline::Value::Kind;
  using Role = Outline::Call::Role;

  Outline::Positions positions_of(SizeSpan sizes) {
    Outline::Positions positions;
    for (const Size& size : sizes) positions.push_back(table_.add_result(size));
    return positions;
  }

  /// The position in `list` of the item with this signature, which `make` gives if it is new.
  template <class Item, class Make>
  static Id intern(const Signature& signature, std::map<Numbers, Id>& known,
                   std::vector<Item>& list, const Make& make) {
    const auto [entry, is_new] =
        known.try_emplace({signature.words().begin(), signature.words().end()}, list.size());
    if (is_new) list.push_back(make());
    return entry->second;
  }

  Id type_of(const Value& value) {
    Outline::Type type{value.constant ? value.desc : Desc(value.desc.shape, value.desc.dtype),
                       has_open(value.sizes) ? positions_of(value.sizes) : Outline::Positions{},
                       layouts_.is_image(&value)};
    Signature signature;
    signature.add(type.desc);
    signature.add(int{type.is_image});
    for (const Id position : type.shape) signature.add(position);
    return intern(signature, types_, outline_.types, [&] { return std::move(type); });
  }

  Id id_of(const Value* value) {
    if (value == nullptr) return 0;
    const auto [entry, is_new] = ids_.try_emplace(value, outline_.values.size());
    if (!is_new) return entry->second;
    Outline::Value flat{.type = type_of(*value), .is_used = value->uses > 0};
    const auto list_in = [&](auto& list, Kind kind, auto source) {
      flat.kind = kind;
      flat.source = static_cast<Id>(list.size());
      list.push_back(std::move(source));
    };
    if (value->constant) list_in(outline_.constants, Kind::constant, value->constant);
    if (value->exposed.defined()) list_in(outline_.exposed, Kind::exposed, value->exposed);
    if (value->numbers) list_in(outline_.numbers, Kind::numbers, positions_of(*value->numbers));
    if (value->producer != nullptr && !value->producer->op->is_view()) flat.kind = Kind::computed;
    outline_.values.push_back(flat);
    return entry->second;
  }

  Id call_of(const Node& node) {
    const Op& op = *node.op;
    const bool joins = fuse_ && op.is(Concat::names);
    Outline::Call call{.op = node.op,
                       .settings = node.settings,
                       .role = op.is_view() ? Role::view : (joins ? Role::join : Role::kernel)};
    for (const sized::SizeAttribute& attribute : op.open_attributes()) {
      std::ranges::copy(positions_of(attribute.sizes), std::back_inserter(call.attributes));
      call.is_open = call.is_open || has_open(attribute.sizes);
    }
    bool is_open_beyond_batch = call.is_open;
    Signature signature;
    sign_with_open_places(op, signature);
    signature.add(node.settings.selection_key() << 1 | int{node.settings.strict});
    for (const Id position : call.attributes) signature.add(position);
    for (const Value* input : node.inputs) {
      signature.add(outline_.values[id_of(input)].type);
      if (input == nullptr) continue;
      call.is_open = call.is_open || has_open(input->sizes);
      is_open_beyond_batch = is_open_beyond_batch || has_open(part_of(input->sizes, 1));
    }
    call.is_open_in_batch =
        call.is_open && !is_open_beyond_batch && op.traits().layouts == OpTraits::Layouts::image;
    return intern(signature, calls_, outline_.calls, [&] { return call; });
  }

  void add(const Node& node, std::vector<size_t> entrances) {
    const Id call = call_of(node);
    outline_.nodes.push_back({.call = call,
                              .first_input = static_cast<Id>(outline_.operands.size()),
                              .input_count = static_cast<Id>(node.inputs.size()),
                              .first_output = static_cast<Id>(outline_.values.size()),
                              .output_count = static_cast<Id>(node.outputs.size()),
                              .is_entrance = !entrances.empty()});
    for (const Value* input : node.inputs) outline_.operands.push_back(id_of(input));
    for (const Value* output : node.outputs) id_of(output);
    outline_.notes.push_back({node.label, std::move(entrances)});
  }

  SizeTable& table_;
  bool fuse_;
  const LayoutChoice layouts_;
  Outline& outline_;
  std::unordered_map<const Value*, Id> ids_;
  std::map<Numbers, Id> types_;
  std::map<Numbers, Id> calls_;
};

}  // namespace

Outline::Outline(Graph& graph, const CompileOptions& options)
    : exact_nan(options.exact_nan), weight_bytes(bytes_read(graph)), demands(graph.demands()) {
  const Flattening flattening(graph, options.fuse, *this);
  sizes = graph.sizes().program();
  size_reader = graph.sizes().first_reader();
  if (graph.trains()) training = graph.training;
  if (options.fuse && options.grow_in_place && !training) caches = find_caches(graph);
  packed.resize(constants.size());

  size_t bytes = bytes_in(types) + bytes_in(values) + bytes_in(nodes) + bytes_in(notes) +
                 bytes_in(operands) + calls.size() * (sizeof(Call) + sizeof(OpOf<Attention>)) +
                 constants.size() * sizeof(Constant);
  for (const Note& note : notes) bytes += note.label.name.size();
  held = ProgramBytes(bytes);
}

Desc Outline::desc_of(Id type, const Numbers& results) const {
  const Type& known = types[type];
  if (known.shape.empty()) return known.desc;
  Shape shape;
  for (const Id position : known.shape) shape.push_back(results[position]);
  return {shape, known.desc.dtype};
}

Descs Outline::output_descs(const Numbers& results) const {
  Descs descs;
  descs.reserve(outputs.size());
  for (const Id output : outputs) {
    Desc& desc = descs.emplace_back(desc_of(values[output].type, results));
    if (values[output].kind == Value::Kind::constant) desc = {desc.shape, desc.dtype};
  }
  for (size_t i = 0; training && i < training->updated.size(); ++i) {
    const size_t source = training->updated[i] - training->caller_inputs;
    descs[training->result_count + i] = tenon::desc_of(training->sources[source].array);
  }
  return descs;
}

bool Outline::is_current() const {
  if (generation != tuning::generation() || (training && !training->holds())) return false;
  const uint64_t changes = Storage::watched_changes();
  if (changes == changes_when_checked) return true;
  if (!std::ranges::all_of(watches, &Watch::holds)) return false;
  changes_when_checked = changes;
  return true;
}

}  // namespace tenon
