#include "compile/sizes/size_arrays.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/copy.hpp"
#include "core/elements.hpp"
#include "ops/concat.hpp"
#include "ops/elementwise.hpp"
#include "ops/gather.hpp"
#include "ops/kinds.hpp"
#include "ops/rearrange.hpp"
#include "ops/reduce.hpp"
#include "ops/views.hpp"
#include "runtime/operator/copy_op.hpp"

namespace tenon {
namespace {

/// The sizes among which a call picks, and for each input an array of positions among them.
struct Picks {
  NDArray positions_of(const Value& value) {
    const Sizes own =
        value.numbers ? *value.numbers : elements_as_sizes(value.constant->evaluate());
    Numbers positions(own.size());
    std::iota(positions.begin(), positions.end(), std::ssize(sizes));
    sizes.insert(sizes.end(), own.begin(), own.end());
    return array_of({value.desc.shape, DType::i64}, positions);
  }

  Sizes picked(const Op& op, const Arrays& inputs) const {
    Sizes result;
    for (const Size& position : elements_as_sizes(fold_call(op, inputs)[0]))
      result.push_back(sizes[position.value()]);
    return result;
  }

  Sizes sizes;
};

/// An operator that only moves elements does to sizes what it does to their positions.
std::optional<Sizes> moved_sizes(const Op& op, const std::vector<Value*>& inputs) {
  const size_t selector = op.is(kind::where) ? 0 : op.is(Gather::names) ? 1 : SIZE_MAX;
  Picks picks;
  Arrays arrays;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (i == selector && !inputs[i]->constant) return std::nullopt;
    arrays.push_back(i == selector ? inputs[i]->constant->evaluate()
                                   : picks.positions_of(*inputs[i]));
  }
  return picks.picked(op, arrays);
}

Sizes spread(const Value& value, const Shape& shape) {
  Picks picks;
  return picks.picked(OpOf<Broadcast>({shape}), {picks.positions_of(value)});
}

/// A formula on sizes. Those that decide something add a condition for each element, so they are
/// kept to arrays no longer than a shape.
struct SizeFormula {
  const OpNames* names;
  bool decides;
  Size (*compute)(const Size& a, const Size& b);
};

const SizeFormula* size_formula_of(const Op& op) {
  using In = const Size&;
  static const SizeFormula table[] = {
      {&kind::add, false, [](In a, In b) { return a + b; }},
      {&kind::subtract, false, [](In a, In b) { return a - b; }},
      {&kind::multiply, false, [](In a, In b) { return a * b; }},
      {&kind::divide, false, [](In a, In b) { return a / b; }},
      {&kind::negative, false, [](In a, In /*same*/) { return -a; }},
      {&kind::minimum, true, [](In a, In b) { return std::min(a, b); }},
      {&kind::maximum, true, [](In a, In b) { return std::max(a, b); }},
      {&kind::equal, true, [](In a, In b) { return Size(a == b ? 1 : 0); }},
  };
  const auto* found = std::ranges::find(table, &op.names(), &SizeFormula::names);
  return found != std::end(table) ? found : nullptr;
}

std::optional<Sizes> combined_sizes(const Op& op, const std::vector<Value*>& inputs,
                                    const Desc& result) {
  if (op.is(Copy::names)) {
    return result.dtype != DType::boolean ? std::optional(spread(*inputs[0], result.shape))
                                          : std::nullopt;
  }
  if (op.is(Prod::names) && result.size() == 1 && inputs[0]->numbers) {
    const Sizes& factors = *inputs[0]->numbers;
    return Sizes{std::accumulate(factors.begin(), factors.end(), Size(1), std::multiplies<>())};
  }
  const SizeFormula* formula = size_formula_of(op);
  if (formula == nullptr || (formula->decides && std::cmp_greater(result.size(), max_rank)))
    return std::nullopt;
  Sizes elements = spread(*inputs[0], result.shape);
  const Sizes others = spread(*inputs.back(), result.shape);
  if (op.is(kind::divide) && std::ranges::count(others, Size(0)) > 0) return std::nullopt;
  std::ranges::transform(elements, others, elements.begin(), formula->compute);
  return elements;
}

/// The calls behind a value, to be made again on other sizes.
class Replay {
 public:
  explicit Replay(const Value& last) {
    std::map<size_t, const Value*> ancestors;
    for (std::vector pending = {&last}; !pending.empty();) {
      const Value* value = pending.back();
      pending.pop_back();
      if (value == nullptr || !ancestors.emplace(value->number, value).second) continue;
      if (const Node* node = value->producer)
        pending.insert(pending.end(), node->inputs.begin(), node->inputs.end());
    }
    for (const auto& [number, value] : ancestors) add(*value);
  }

  /// Those on which it depends, in the order in which `run` takes their values.
  const Sizes& operands() const { return operands_; }

  NDArray run(std::span<const int64_t> values) const {
    const int64_t* next = values.data();
    std::map<size_t, NDArray> arrays;
    for (const Item& item : items_) {
      Arrays inputs;
      for (const size_t input : item.inputs) inputs.push_back(arrays[input]);
      NDArray& array = arrays[item.number];
      if (item.op) {
        array = fold_call(*item.op->bound(next), inputs)[item.output];
      } else if (item.constant) {
        array = item.constant->evaluate();
      } else {
        array = array_of(item.desc, {next, static_cast<size_t>(item.desc.size())});
        next += item.desc.size();
      }
    }
    return arrays[items_.back().number];
  }

  NDArray run_on_samples() const {
    Numbers samples;
    for (const Size& operand : operands_) samples.push_back(sample_of(operand));
    return run(samples);
  }

 private:
  struct Item {
    size_t number;
    Desc desc;
    ConstantPointer constant;
    OpPointer op = nullptr;
    std::vector<size_t> inputs = {};
    size_t output = 0;
  };

  void add(const Value& value) {
    Item& item = items_.emplace_back(Item{value.number, value.desc, value.constant});
    if (value.numbers)
      operands_.insert(operands_.end(), value.numbers->begin(), value.numbers->end());
    const Node* node = value.producer;
    if (node == nullptr) return;
    item.op = node->op;
    item.output = std::ranges::find(node->outputs, &value) - node->outputs.begin();
    for (const Value* input : node->inputs)
      item.inputs.push_back(input != nullptr ? input->number : SIZE_MAX);
    for (const sized::SizeAttribute& attribute : node->op->open_attributes())
      operands_.insert(operands_.end(), attribute.sizes.begin(), attribute.sizes.end());
  }

  std::vector<Item> items_;
  Sizes operands_;
};

std::string bytes_of(const NDArray& array) {
  std::string bytes(array.size() * size_of(array.dtype()), '\0');
  array.read(bytes.data(), array.dtype());
  return bytes;
}

Numbers integers_of(const NDArray& array) {
  const Elements elements = readable_elements(array);
  Numbers integers(array.size());
  copy_elements(elements.desc, elements.data, {array.shape(), DType::i64}, integers.data());
  return integers;
}

}  // namespace

bool can_hold_sizes(const Desc& desc) {
  return desc.size() <= small_constant && (desc.dtype == DType::i64 || desc.dtype == DType::i32);
}

Sizes elements_as_sizes(const NDArray& array) {
  const Numbers integers = integers_of(array);
  return {integers.begin(), integers.end()};
}

NDArray array_of(const Desc& desc, std::span<const int64_t> elements) {
  const NDArray array = allocate(desc);
  copy_elements(desc.with(DType::i64), elements.data(), desc, elements_of(array).data);
  return array;
}

std::optional<Sizes> compute_on_sizes(const Op& op, const std::vector<Value*>& inputs,
                                      const Desc& result) {
  const auto is_known = [](const Value* input) {
    if (input == nullptr || input->numbers) return input != nullptr;
    return input->constant && input->desc.size() <= small_constant &&
           !is_floating(input->desc.dtype);
  };
  if (!op.open_attributes().empty() || !std::ranges::all_of(inputs, is_known) ||
      result.size() > small_constant || (!can_hold_sizes(result) && !op.is(kind::equal))) {
    return std::nullopt;
  }
  const bool moves = op.is_view() || op.is(Concat::names) || op.is(Flip::names) ||
                     op.is(Gather::names) || op.is(kind::where);
  if (moves) return moved_sizes(op, inputs);
  std::optional<Sizes> elements = combined_sizes(op, inputs, result);
  const auto wraps = [](const Size& size) { return size < INT32_MIN || size > INT32_MAX; };
  const bool is_lost =
      elements && result.dtype == DType::i32 && std::ranges::any_of(*elements, wraps);
  return is_lost ? std::nullopt : elements;
}

Sizes compute_per_call(SizeTable& table, const Value& value) {
  const Replay replay(value);
  const Numbers samples = integers_of(replay.run_on_samples());
  const auto compute = [replay, count = samples.size()](std::span<const int64_t> operands,
                                                        Numbers& unknowns) {
    const Numbers integers = integers_of(replay.run(operands));
    unknowns.insert(unknowns.end(), integers.begin(), integers.end());
    return integers.size() == count;
  };
  return table.call(table.new_key(), replay.operands(), samples, compute);
}

NDArray read_and_fix(SizeTable& table, const Value& value) {
  for (const Size& size : joined(value.sizes, value.numbers.value_or(Sizes{}))) size.value();
  const Replay replay(value);
  const NDArray present = replay.run_on_samples();
  const std::string bytes = bytes_of(present);
  if (has_open(replay.operands())) {
    if (present.dtype() != DType::boolean) table.note_reader();
    table.call(table.new_key(), replay.operands(), {},
               [replay, bytes](std::span<const int64_t> operands, Numbers& /*unknowns*/) {
                 return bytes_of(replay.run(operands)) == bytes;
               });
  }
  NDArray array = allocate({present.shape(), present.dtype()});
  std::ranges::copy(bytes, static_cast<char*>(elements_of(array).data));
  return array;
}

}  // namespace tenon
