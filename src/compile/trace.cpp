// The members of Graph that turn calls on arrays into nodes and constants.

#include <algorithm>

#include "compile/graph.hpp"
#include "compile/passes/lower_precision.hpp"
#include "compile/sizes/rules.hpp"
#include "compile/sizes/size_arrays.hpp"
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
    if (!elements.defined()) elements = read_and_fix(known_in(), *value);
    return elements;
  }

  const Sizes* open_shape() const override { return graph.expired() ? nullptr : &value->sizes; }

  /// The sizes of its graph. Throws unless its elements follow from those.
  SizeTable& known_in() const {
    const std::shared_ptr<Graph*> owner = graph.lock();
    if (owner && value->is_known) return (*owner)->sizes();
    if (owner)
      (*owner)->findings.obstacle =
          "it reads the elements of an array that follows from a trained one";
    fail<Unsupported>(
        "the elements of a traced array cannot be read: inside a compiled function "
        "only its shape and dtype are known");
  }

  std::weak_ptr<Graph*> graph;
  Value* value;
  NDArray elements;
};

Symbol* symbol_of(const NDArray& array) {
  return dynamic_cast<Symbol*>(inside(array).traced.get());
}

bool is_foldable(const Op& op, const std::vector<Value*>& inputs, const Descs& outputs) {
  if (!op.open_attributes().empty()) return false;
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

NDArray sized::to_array(const Sizes& sizes) {
  const Desc desc({std::ssize(sizes)}, DType::i64);
  if (!has_open(sizes)) {
    Numbers elements;
    for (const Size& size : sizes) elements.push_back(size.value());
    return array_of(desc, elements);
  }
  require<Unsupported>(current_tracer() != nullptr, "an open size belongs to another trace");
  return static_cast<Graph*>(current_tracer())->array_of_sizes(desc, sizes);
}

Sizes sized::from_array(const NDArray& x) {
  const NDArray integers = x.astype(DType::i64);
  const Symbol* symbol = symbol_of(integers);
  if (symbol == nullptr || sized::size(x).value() > small_constant)
    return elements_as_sizes(integers);
  const Value& value = *symbol->value;
  SizeTable& table = symbol->known_in();
  return value.numbers ? *value.numbers : compute_per_call(table, value);
}

NDArray Graph::array_of_sizes(const Desc& desc, const Sizes& elements) {
  if (!has_open(elements)) {
    Numbers samples;
    for (const Size& element : elements) samples.push_back(element.value());
    return array(value_of(std::make_shared<Constant>(array_of(desc, samples))));
  }
  std::pair<Numbers, std::vector<Polynomial>> key{{desc.shape.begin(), desc.shape.end()}, {}};
  key.first.push_back(static_cast<int>(desc.dtype));
  for (const Size& element : elements) key.second.push_back(sizes_->polynomial_of(element));
  Value*& value = size_arrays_[key];
  if (value == nullptr) {
    value = add_value(desc, sizes_from(desc.shape));
    value->numbers = elements;
    value->is_known = value->has_aliases = true;
  }
  return array(value);
}

NDArray Graph::array(Value* value) {
  if (value == nullptr) return {};
  if (value->constant) return lazy_array(value->constant);
  return make_placeholder(value->desc.shape, value->desc.dtype,
                          std::make_shared<Symbol>(identity_, value));
}

Arrays Graph::arrays(const std::vector<Value*>& values) {
  Arrays result;
  for (Value* value : values) result.push_back(array(value));
  return result;
}

Value* Graph::value_of(ConstantPointer constant) {
  constant = intern(std::move(constant));
  Value*& value = constants_[constant.get()];
  if (value != nullptr) return value;
  value = add_value(constant->desc(), sizes_from(constant->desc().shape));
  value->constant = std::move(constant);
  value->is_known = true;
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

  findings.captured_cut.join(cut_on(array));
  if (const Variable* variable = variable_for(array, false)) return variable->current;

  const std::shared_ptr<Storage>& storage = inside(array).storage;
  storage->watch();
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
  Value* const value = add_value(desc_of(array), sizes_from(array.shape()));
  value->exposed = array.detach();
  return value;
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
    results.push_back(lazy_array(intern(std::move(constant))));
    if (!op.is_view()) inside(results.back()).read_only_reason = folded_result;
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
  ActiveSettings settings = rewriting_ != nullptr ? rewriting_->settings : active_settings();
  const bool is_known =
      std::ranges::all_of(inputs, [](const Value* input) { return !input || input->is_known; });
  // Positions and tables keep the precision that folding would give them for fixed sizes.
  const auto is_constant = [](const Value* input) { return !input || input->constant; };
  const bool follows_sizes =
      is_known && (!op.open_attributes().empty() || !std::ranges::all_of(inputs, is_constant));
  if (follows_sizes) settings.precision = Precision::f32;
  Signature signature;
  sign_with_open_places(op, signature);
  for (const sized::SizeAttribute& attribute : op.open_attributes()) {
    for (const Size& size : attribute.sizes) signature.add(sizes_->number_of(size));
  }
  signature.add(settings.selection_key());
  for (const Value* input : inputs) signature.add(reinterpret_cast<intptr_t>(input));
  Node*& known = calls_[{signature.words().begin(), signature.words().end()}];
  if (known != nullptr && !known->is_dead && known->output()->replacement == nullptr) {
    return arrays(known->outputs);
  }

  std::vector<Sizes> shapes = is_instead_ ? std::vector<Sizes>{rewriting_->output()->sizes}
                                          : result_shapes(*sizes_, op, inputs, outputs);
  require<Error>(!is_instead_ || (outputs.size() == 1 && samples_of(shapes[0]) == outputs[0].shape),
                 "a pass changed a shape");
  Node& node = nodes_.emplace_back(Node{op.clone(), std::move(inputs), {}, label_, settings});
  if (rewriting_ == nullptr) node.label = relative_label();
  node.is_recomputed = rewriting_ != nullptr ? rewriting_->is_recomputed : recomputes_;
  node.is_backward = rewriting_ != nullptr && rewriting_->is_backward;
  for (Value* input : node.inputs) {
    if (input != nullptr) ++input->uses;
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    Value* const output = add_value({outputs[i].shape, outputs[i].dtype}, std::move(shapes[i]));
    output->producer = &node;
    output->is_known = follows_sizes;
    node.outputs.push_back(output);
  }
  if (op.is_view()) node.inputs[0]->has_aliases = node.output()->has_aliases = true;
  order_.push_back(&node);
  known = &node;
  return arrays(node.outputs);
}

Arrays Graph::call(const Op& op, std::vector<Value*> inputs, const Descs& outputs) {
  if (is_foldable(op, inputs, outputs)) return fold(op, inputs, outputs);
  const std::optional<Sizes> elements =
      outputs.size() == 1 ? compute_on_sizes(op, inputs, outputs[0]) : std::nullopt;
  if (!elements) return append(op, std::move(inputs), outputs);
  return {array_of_sizes({outputs[0].shape, outputs[0].dtype}, *elements)};
}

/// A write makes the given placeholder, and all its copies, stand for the new value.
NDArray Graph::serve(const Op& op, const NDArray& result, const Output& request) {
  const NDArray& given = request.array;
  if (request.request == Request::skip) return given;
  if (!given.defined()) return result;
  require(sized::shape(given) == sized::shape(result) && given.dtype() == result.dtype(), op.name(),
          ": the output must be ", result.dtype(), sample_shape(result),
          ", but the given array is ", given.dtype(), sample_shape(given));
  require<Unsupported>(
      can_overwrite(given), op.name(),
      ": a compiled function can overwrite only whole arrays, and no views or memory "
      "that it has borrowed; let the call return a new array");
  Value* const written = value_of(request.request == Request::add ? add(given, result) : result);
  if (is_captured(given)) {
    write_variable(given, written);
  } else if (Symbol* const symbol = symbol_of(given)) {
    if (symbol->value->has_aliases) symbol->value->is_overwritten = has_written_ = true;
    symbol->value = written;
    symbol->elements = {};
  } else {
    detail::Array& own = inside(given);
    rebound_.emplace_back(detail::Access::get(given), own);
    own = {.view = own.view,
           .dtype = own.dtype,
           .cut = own.cut,
           .traced = std::make_shared<Symbol>(identity_, written)};
  }
  return given;
}

bool Graph::can_overwrite(const NDArray& array) const {
  if (const Symbol* symbol = symbol_of(array)) {
    const Value& value = *symbol->value;
    return !value.has_aliases || (value.producer != nullptr && !value.producer->op->is_view());
  }
  if (is_captured(array)) return true;
  const detail::Array& own = inside(array);
  const bool is_whole =
      !own.storage || (!own.storage->is_exposed() && own.view == View::whole(own.view.shape));
  return rewriting_ == nullptr && is_whole && !own.origin &&
         !viewed_.contains(detail::Access::get(array));
}

void Graph::require_no_survivors() const {
  for (const auto& [handle, before] : rebound_) {
    require<Unsupported>(handle.expired(), "the function writes an array ", before.view.shape,
                         " that it made and then keeps; make it before the function is compiled");
  }
}

Graph::~Graph() {
  for (auto& [handle, before] : rebound_) {
    if (const auto array = handle.lock()) *array = std::move(before);
  }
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
  for (Node* node : std::span(order_).subspan(first)) node->is_recomputed |= options.recompute;
  if (options.keep_f32.empty()) return results;
  calls_.clear();
  keep_in_f32(std::span(order_).subspan(first), options.keep_f32, relative_label().name);
  return results;
}

Arrays Graph::trace(const Op& op, ArraySpan inputs, std::span<const Output> outputs) {
  std::optional<Scope> in_own_dtype;
  for (const Output& output : outputs) {
    if (output.request == Request::skip || !is_captured(output.array)) continue;
    variable_for(output.array, true);
    if (!in_own_dtype) in_own_dtype.emplace(Settings{.precision = Precision::f32});
  }
  if (op.is_view() && !inputs.empty() && !is_traced(inputs[0]))
    viewed_.insert(detail::Access::get(inputs[0]));
  std::vector<Value*> values;
  Descs descs;
  bool is_tracked = false;
  for (const NDArray& input : inputs) {
    values.push_back(operand_of(input));
    is_tracked = is_tracked || (input.defined() && values.back()->is_tracked);
    descs.push_back(input.defined() ? Desc(sample_shape(input), input.dtype()) : Desc());
  }
  const Descs results = infer_outputs(op, descs);
  require(outputs.size() <= results.size(), op.name(), ": has ", results.size(),
          " outputs, but was given ", outputs.size());
  values.resize(descs.size());

  Arrays made = call(op, std::move(values), results);
  for (size_t i = 0; is_tracked && i < made.size(); ++i) {
    if (is_traced(made[i]) && carries_gradient(op, i, made[i]))
      value_of(made[i])->is_tracked = true;
  }
  // A gradient may work in place on zeros of its own, and goes on with the result.
  const bool fills_own = rewriting_ != nullptr && !outputs.empty() && !inputs.empty() &&
                         detail::Access::get(outputs[0].array) == detail::Access::get(inputs[0]) &&
                         outputs[0].request == Request::write && !is_traced(inputs[0]);
  for (size_t i = fills_own ? 1 : 0; i < outputs.size(); ++i)
    made[i] = serve(op, made[i], outputs[i]);
  return made;
}

}  // namespace tenon
