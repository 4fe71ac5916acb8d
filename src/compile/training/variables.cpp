// The members of Graph that know of variables, and of where gradients may flow.

#include <algorithm>

#include "compile/graph.hpp"
#include "compile/training/marks.hpp"
#include "runtime/dispatch/execute.hpp"
#include "tenon/ops/binary.hpp"

namespace tenon {
namespace {

bool is_view_of_overwritten(const Value* value) {
  while (value->producer != nullptr &&
         (value->producer->op->is_view() || value->producer->op->is(Alias::names))) {
    value = value->producer->inputs[0];
    if (value->is_overwritten) return true;
  }
  return false;
}

}  // namespace

bool Training::holds() const {
  const auto is_unchanged = [](const Source& source) {
    return source.array.requires_grad() == source.requires_grad;
  };
  return std::ranges::all_of(sources, is_unchanged) &&
         std::ranges::none_of(streams, [](const Stream& each) { return each.generator.expired(); });
}

Value* Graph::add_source(Training::Source source) {
  const NDArray& array = source.array;
  inputs_.push_back(add_value({array.shape(), array.dtype()}, sizes_from(array.shape())));
  inputs_.back()->is_tracked = is_floating(array.dtype());
  training.sources.push_back(std::move(source));
  return inputs_.back();
}

bool Graph::is_captured(const NDArray& array) const {
  return rewriting_ == nullptr && array.defined() && inside(array).storage &&
         !new_storages_.contains(inside(array).storage);
}

Graph::Variable* Graph::variable_for(const NDArray& array, bool changes) {
  if (rewriting_ != nullptr) return nullptr;
  Storage& storage = storage_of(array);
  const bool is_trained = array.requires_grad();
  findings.meets_trained |= is_trained;
  const auto [first, end] = variables_.equal_range(&storage);
  for (auto entry = first; entry != end; ++entry) {
    Training::Source& source = training.sources[entry->second.source];
    const bool is_other_leaf =
        is_trained && source.requires_grad && inside(source.array).origin != inside(array).origin;
    if (inside(source.array).view != inside(array).view || is_other_leaf) continue;
    if (is_trained) source = {array, true};
    return &entry->second;
  }
  if (!changes && first == end && !(is_trained && mode_.trains) &&
      !mode_.variables.contains(&storage))
    return nullptr;
  if (watches_.contains(&storage)) findings.late_variables.insert(&storage);
  // Its elements then stay as they lie, for which a program is bound.
  storage.pin();
  const Variable variable{training.sources.size(), add_source({array, is_trained})};
  return &variables_.emplace(&storage, variable)->second;
}

NDArray Graph::trace_variable(const NDArray& captured) {
  return array(variable_for(captured, true)->current);
}

void Graph::write_variable(const NDArray& array, Value* value) {
  Variable& variable = *variable_for(array, true);
  variable.current->is_overwritten = has_written_ = true;
  variable.earlier.push_back(variable.current);
  variable.current = variable.written = value;
  if (!training.sources[variable.source].requires_grad) return;
  // A write to a parameter updates it, and its gradient starts afresh.
  variable.current = distinct(value);
  variable.current->is_tracked = true;
}

void Graph::add_updates() {
  std::map<size_t, Value*> updates;
  for (const auto& [storage, variable] : variables_) {
    if (variable.written == nullptr) continue;
    updates[variable.source] = variable.written;
    const NDArray& array = training.sources[variable.source].array;
    for (auto [other, end] = variables_.equal_range(storage); other != end; ++other) {
      const NDArray& neighbour = training.sources[other->second.source].array;
      require<Unsupported>(
          &other->second == &variable || !overlap(elements_of(array), elements_of(neighbour)),
          "the function writes a captured array ", array.shape(), " and also uses another view ",
          neighbour.shape(), " of its elements; take that view inside the function");
    }
  }
  for (const auto& [source, value] : updates) {
    training.updated.push_back(training.caller_inputs + source);
    outputs_.push_back(value);
  }
}

Value* Graph::alias(Value* value, int64_t number) {
  return value_of(append(OpOf<Alias>({number}), {value}, {value->desc})[0]);
}

Value* Graph::operand_of(const NDArray& array) {
  Value* const value = value_of(array);
  if (value == nullptr || rewriting_ != nullptr) return value;
  require<Unsupported>(!has_written_ || !is_view_of_overwritten(value),
                       "a view of an array was taken before the function wrote that array; "
                       "take it again, or keep a copy");
  if (!may_need_gradient(array)) return value->is_tracked ? alias(value, 0) : value;
  if (!inside(array).traced || cut_on(array)) return value;
  Value*& leaf = leaves_[{inside(array).origin, value}];
  if (leaf == nullptr) (leaf = distinct(value))->is_tracked = true;
  return leaf;
}

Arrays Graph::trace_gradients(const NDArray& output, const NDArray& seed, const Arrays& inputs) {
  require<Unsupported>(rewriting_ == nullptr, "there are no gradients of gradients");
  findings.calls_grad = true;
  const Recording recording;
  std::vector<Value*> values = {operand_of(output), operand_of(seed)};
  Descs descs;
  for (const NDArray& input : inputs) {
    descs.emplace_back(sample_shape(input), input.dtype());
    values.push_back(operand_of(input));
  }
  // Else the trace will be made again, with the trained arrays as variables.
  if (mode_.trains || !findings.meets_trained) {
    require(values[0]->is_tracked,
            "the output was not computed from an array that requires gradients");
    for (size_t i = 0; i < inputs.size(); ++i)
      require(values[2 + i]->is_tracked, "input ", i, " does not require gradients");
  }
  for (const Training::Source& source : training.sources) {
    const Cut behind = cut_behind(source.array);
    for (size_t i = 0; behind && i < inputs.size(); ++i) {
      const auto& origin = inside(inputs[i]).origin;
      require(!origin || origin == inside(source.array).origin || !behind.contains(origin),
              "the function captures an array ", source.array.shape(),
              " that was computed from input ", i, " outside it; compute it inside");
    }
  }
  if (inputs.empty()) return {};
  // A parameter that was written meanwhile has a gradient from each of its values.
  std::vector<size_t> owners;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Variable* variable = inside(inputs[i]).storage ? variable_for(inputs[i], false) : nullptr;
    if (variable == nullptr) continue;
    training.differentiated.insert(variable->source);
    for (Value* earlier : variable->earlier) {
      values.push_back(earlier);
      descs.push_back(descs[owners.emplace_back(i)]);
    }
  }
  Arrays gradients = append(OpOf<Gradients>({}), std::move(values), descs);
  for (size_t i = 0; i < owners.size(); ++i)
    gradients[owners[i]] = add(gradients[owners[i]], gradients[inputs.size() + i]);
  gradients.resize(inputs.size());
  return gradients;
}

void Graph::add_backward_half() {
  std::vector<Value*> values;
  for (const size_t root : training.roots) values.push_back(outputs_[root]);
  for (const size_t root : training.roots) {
    const Desc desc(outputs_[root]->desc.shape, outputs_[root]->desc.dtype);
    values.push_back(inputs_.emplace_back(add_value(desc, sizes_from(desc.shape))));
  }
  Descs descs;
  for (const size_t target : training.targets)
    descs.push_back(values.emplace_back(inputs_[target])->desc);
  for (const NDArray& gradient :
       append(OpOf<Gradients>({std::ssize(training.roots)}), std::move(values), descs)) {
    ++outputs_.emplace_back(value_of(gradient))->uses;
  }
  order_.back()->is_backward = true;
}

}  // namespace tenon
