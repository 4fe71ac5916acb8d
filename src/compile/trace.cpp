// The members of Graph that turn calls on arrays into nodes and constants.

#include <algorithm>

#include "compile/graph.hpp"
#include "compile/passes/lower_precision.hpp"
#include "core/errors.hpp"
#include "core/traced_value.hpp"
#include "ops/views.hpp"
#include "runtime/dispatch/signature.hpp"
#include "runtime/operator/copy_op.hpp"
#include "tenon/compile.hpp"
#include "tenon/creation.hpp"
#include "tenon/ops/binary.hpp"

namespace tenon {
namespace {

/// A constant may grow to this size by folding; a larger one is computed by each run instead.
constexpr size_t largest_grown_constant = size_t{64} << 20;
/// A longer recipe is evaluated and kept, which bounds both recursion and repeated work.
constexpr int longest_recipe = 32;

struct Symbol final : TracedValue {
  Symbol(std::weak_ptr<Graph*> owner, Value* what) : graph(std::move(owner)), value(what) {}

  const NDArray& materialize() override {
    fail<Unsupported>(
        "the elements of a traced array cannot be read: inside a compiled function only its shape "
        "and dtype are known");
  }

  std::weak_ptr<Graph*> graph;
  Value* value;
};

Symbol* symbol_of(const NDArray& array) {
  return dynamic_cast<Symbol*>(inside(array).traced.get());
}

bool is_foldable(const Op& op, const std::vector<Value*>& inputs, const Descs& outputs) {
  size_t allowance = largest_grown_constant;
  for (const Value* input : inputs) {
    if (input == nullptr) continue;
    if (!input->constant) return false;
    allowance += 4 * input->constant->desc().span_bytes();
  }
  return std::ranges::all_of(outputs, [&](const Desc& output) {
    return op.is(Broadcast::names) || output.span_bytes() <= allowance;
  });
}

}  // namespace

bool is_traced(const NDArray& array) { return array.defined() && symbol_of(array) != nullptr; }

NDArray Graph::array(Value* value) {
  if (value == nullptr) return {};
  if (value->constant) return lazy_array(value->constant);
  return make_placeholder(value->shape(), value->desc.dtype,
                          std::make_shared<Symbol>(identity_, value));
}

Arrays Graph::arrays(const std::vector<Value*>& values) {
  Arrays result;
  for (Value* value : values) result.push_back(array(value));
  return result;
}

Value* Graph::value_of(ConstantPointer constant) {
  constant = table_.intern(std::move(constant));
  Value*& value = constants_[constant.get()];
  if (value == nullptr)
    value = &values_.emplace_back(Value{.desc = constant->desc(), .constant = constant});
  return value;
}

Value* Graph::value_of(const NDArray& array) {
  if (!array.defined()) return nullptr;
  if (const Symbol* symbol = symbol_of(array)) {
    require<Unsupported>(symbol->graph.lock() == identity_,
                         "a traced array was kept beyond the call of the function that made it");
    return symbol->value;
  }
  if (ConstantPointer constant = constant_behind(array)) return value_of(std::move(constant));

  const std::shared_ptr<Storage>& storage = inside(array).storage;
  Watch& watch = watches_[storage.get()];
  watch = {storage, storage->version(), storage->is_exposed(), storage->leaves(),
           std::move(watch.handles)};
  watch.handles.push_back({detail::Access::get(array), inside(array).origin});
  if (array.dtype() == DType::boolean && storage->was_exposed()) {
    // Any byte but 0 is true.
    const Elements elements = elements_of(array);
    NDArray bytes = borrow(elements.data, array.shape(), DType::u8,
                           {.strides = elements.desc.layout.strides, .owner = elements.buffer});
    if (!storage->is_exposed()) bytes.freeze();
    return value_of(trace(OpOf<Copy>({DType::boolean}), {bytes}, {})[0]);
  }
  if (!storage->is_exposed()) return value_of(std::make_shared<Constant>(array));
  return &values_.emplace_back(Value{.desc = desc_of(array), .exposed = array.detach()});
}

Arrays Graph::fold(const Op& op, const std::vector<Value*>& inputs, const Descs& outputs) {
  std::vector<ConstantPointer> recipes;
  bool is_small = true;
  for (const Value* input : inputs) {
    recipes.push_back(input != nullptr ? input->constant : nullptr);
    is_small = is_small && (input == nullptr || input->desc.size() <= small_constant);
  }
  Arrays results;
  for (size_t i = 0; i < outputs.size(); ++i) {
    auto constant = std::make_shared<Constant>(outputs[i], op.clone(), recipes, i);
    if ((is_small && outputs[i].size() <= small_constant) || constant->depth() > longest_recipe) {
      constant = std::make_shared<Constant>(constant->evaluate());
    }
    results.push_back(lazy_array(table_.intern(std::move(constant))));
  }
  return results;
}

/// The scopes around the first call say nothing of later ones.
Label Graph::relative_label() const {
  Label label = current_label();
  label.name.erase(0, outer_name_size_ > 0 ? outer_name_size_ + 1 : 0);
  return label;
}

Arrays Graph::append(const Op& op, std::vector<Value*> inputs, const Descs& outputs) {
  const ActiveSettings settings = rewriting_ != nullptr ? rewriting_->settings : active_settings();
  Signature signature;
  op.sign(signature);
  signature.add(settings.selection_key());
  for (const Value* input : inputs) signature.add(reinterpret_cast<intptr_t>(input));
  Node*& known = calls_[{signature.words().begin(), signature.words().end()}];
  if (known != nullptr && !known->is_dead && known->output()->replacement == nullptr) {
    return arrays(known->outputs);
  }

  Node& node = nodes_.emplace_back(Node{op.clone(), std::move(inputs), {}, label_, settings});
  if (rewriting_ == nullptr) node.label = relative_label();
  for (Value* input : node.inputs) {
    if (input != nullptr) ++input->uses;
  }
  for (const Desc& output : outputs) {
    node.outputs.push_back(&values_.emplace_back(Value{{output.shape, output.dtype}, &node}));
  }
  if (op.is_view()) node.inputs[0]->has_aliases = node.output()->has_aliases = true;
  order_.push_back(&node);
  known = &node;
  return arrays(node.outputs);
}

/// A write makes the given placeholder, and all its copies, stand for the new value.
NDArray Graph::serve(const Op& op, const NDArray& result, const Output& request) {
  const NDArray& given = request.array;
  if (request.request == Request::skip) return given;
  if (!given.defined()) return result;
  require(given.shape() == result.shape() && given.dtype() == result.dtype(), op.name(),
          ": the output must be ", result.dtype(), result.shape(), ", but the given array is ",
          given.dtype(), given.shape());
  require<Unsupported>(is_traced(given) && !value_of(given)->has_aliases, op.name(),
                       ": a compiled function can overwrite only what it computed from its inputs, "
                       "and only if that has no views; let the call return a new array");
  Value* const written = value_of(request.request == Request::add ? add(given, result) : result);
  symbol_of(given)->value = written;
  return given;
}

Arrays Graph::trace_inner(FunctionRef<Arrays()> function, const CompileOptions& options) {
  demands_.exact_nan |= options.exact_nan;
  demands_.fuse &= options.fuse;
  const Settings& inner = options.settings;
  demands_.check |= inner.check.value_or(false);
  demands_.strict |= inner.strict.value_or(false);
  demands_.flush_denormals |= inner.flush_denormals.value_or(false);
  demands_.log = std::max(demands_.log, inner.log.value_or(Log::warnings));

  const Scope scope(options.settings);
  // An equal call outside it may be in another precision than it has here.
  if (!options.keep_f32.empty()) calls_.clear();
  const size_t first = order_.size();
  Arrays results = function();
  if (options.keep_f32.empty()) return results;
  calls_.clear();
  keep_in_f32(std::span(order_).subspan(first), options.keep_f32, relative_label().name);
  return results;
}

Arrays Graph::trace(const Op& op, ArraySpan inputs, std::span<const Output> outputs) {
  std::vector<Value*> values;
  Descs descs;
  for (const NDArray& input : inputs) {
    values.push_back(value_of(input));
    descs.push_back(input.defined() ? Desc(input.shape(), input.dtype()) : Desc());
  }
  const Descs results = infer_outputs(op, descs);
  require(outputs.size() <= results.size(), op.name(), ": has ", results.size(),
          " outputs, but was given ", outputs.size());
  values.resize(descs.size());

  Arrays made = is_foldable(op, values, results) ? fold(op, values, results)
                                                 : append(op, std::move(values), results);
  for (size_t i = 0; i < outputs.size(); ++i) made[i] = serve(op, made[i], outputs[i]);
  return made;
}

}  // namespace tenon
