#include "compile/graph.hpp"

#include <algorithm>
#include <utility>

#include "compile/sizes/rules.hpp"
#include "core/errors.hpp"
#include "runtime/dispatch/apply.hpp"
#include "runtime/dispatch/signature.hpp"

namespace tenon {
namespace {

void follow_replacements(std::vector<Value*>& values) {
  for (Value*& value : values) {
    while (value != nullptr && value->replacement != nullptr) value = value->replacement;
  }
}

}  // namespace

bool Watch::holds() const {
  const auto has_new_origin = [](const Handle& handle) {
    const auto array = handle.array.lock();
    return array && array->origin && array->origin != handle.origin.lock();
  };
  return storage->version() == version && storage->is_exposed() == is_exposed &&
         (storage->leaves() == leaves || std::ranges::none_of(handles, has_new_origin));
}

Graph::Graph(TraceMode mode, bool recomputes)
    : mode_(std::move(mode)),
      recomputes_(recomputes),
      outer_name_size_(current_label().name.size()) {}

void sign_with_open_places(const Op& op, Signature& signature) {
  signature.add(std::ssize(op.open_attributes()));
  size_t count = 0;
  for (const sized::SizeAttribute& attribute : op.open_attributes()) {
    signature.add(static_cast<int64_t>(op.names().attributes.find(attribute.name)));
    count += attribute.sizes.size();
  }
  if (count == 0) return op.sign(signature);
  // Samples that happen to agree must not show.
  const Numbers blanks(count);
  const int64_t* next = blanks.data();
  op.bound(next)->sign(signature);
}

Value* Graph::add_value(const Desc& desc, Sizes shape) {
  return &values_.emplace_back(Value{desc, std::move(shape), values_.size()});
}

NDArray Graph::add_input(const Desc& desc, const Sizes& shape) {
  std::ranges::for_each(shape, tell_small_apart);
  inputs_.push_back(add_value(desc, shape));
  inputs_.back()->is_tracked = is_floating(desc.dtype);
  training.caller_inputs = inputs_.size();
  const NDArray input = array(inputs_.back());
  inside(input).read_only_reason = "it is an input of a compiled function";
  return input;
}

void Graph::set_outputs(const Arrays& results) {
  for (size_t i = 0; i < results.size(); ++i) {
    require(results[i].defined(), "result ", i, " of the function is undefined");
    outputs_.push_back(operand_of(results[i]));
  }
  training.result_count = results.size();
  add_updates();
  for (Value* output : outputs_) ++output->uses;
  sweep();
}

void Graph::rewrite(Rule rule) {
  const TracerScope tracing(this);
  for (Node* node : std::exchange(order_, {})) {
    if (node->is_dead) continue;
    follow_replacements(node->inputs);
    order_.push_back(node);
    rewriting_ = node;
    label_ = node->label;
    const size_t first_new = order_.size();
    const NDArray result = rule(*this, *node);
    if (result.defined()) replace(node->output(), value_of(result));
    for (size_t i = order_.size(); i-- > first_new;) kill_if_unused(order_[i]);
  }
  rewriting_ = nullptr;
  follow_replacements(outputs_);
  sweep();
}

NDArray Graph::call_instead(const Op& op, const Arrays& inputs) {
  is_instead_ = true;
  NDArray result = dispatch_one(op, inputs);
  is_instead_ = false;
  return result;
}

void Graph::keep_precision() {
  // The node is this graph's own.
  const_cast<Node*>(rewriting_)->settings.precision = Precision::f32;
}

void Graph::act_as(const Node& model) {
  label_ = model.label;
  const_cast<Node*>(rewriting_)->settings = model.settings;
}

void Graph::replace_outputs(const Arrays& with) {
  // The node dies with the last that is used, so by then the others have their uses.
  for (size_t i = 0; i < with.size(); ++i) replace(rewriting_->outputs[i], value_of(with[i]));
}

void Graph::include_name(const Node& absorbed) {
  // A fused step is in f32 if any of its calls is.
  if (absorbed.settings.precision == Precision::f32) keep_precision();
  const std::string& name = absorbed.label.name;
  if (!absorbed.label.tag.empty()) label_.tag = absorbed.label.tag;
  if (name.empty() || name == label_.name) return;
  const bool is_included = label_.name.empty() || name.ends_with("+" + label_.name);
  label_.name = is_included ? name : name + "+" + label_.name;
}

void Graph::replace(Value* old, Value* with) {
  if (with == old) return;
  require<Error>(with->sizes == old->sizes && with->desc.dtype == old->desc.dtype,
                 "a pass replaced ", to_string(old->desc), " with ", to_string(with->desc));
  with->uses += std::exchange(old->uses, 0);
  old->replacement = with;
  kill_if_unused(old->producer);
}

void Graph::kill_if_unused(Node* first) {
  std::vector<Node*> pending = {first};
  while (!pending.empty()) {
    Node* const node = pending.back();
    pending.pop_back();
    if (node == nullptr || node->is_dead || std::ranges::any_of(node->outputs, &Value::uses))
      continue;
    node->is_dead = true;
    for (Value* input : node->inputs) {
      if (input != nullptr && --input->uses == 0) pending.push_back(input->producer);
    }
  }
}

void Graph::sweep() {
  for (size_t i = order_.size(); i-- > 0;) kill_if_unused(order_[i]);
  std::erase_if(order_, [](const Node* node) { return node->is_dead; });
  calls_.clear();
}

std::vector<Watch> Graph::take_watches() {
  std::vector<Watch> watches;
  for (auto& [address, watch] : watches_) {
    // No one can write an array that only the graph still holds.
    if (watch.storage.use_count() > 1) watches.push_back(std::move(watch));
  }
  watches_.clear();
  return watches;
}

}  // namespace tenon
