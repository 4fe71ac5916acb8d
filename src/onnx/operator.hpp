#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <variant>

#include "onnx/attribute_value.hpp"
#include "onnx/element_types.hpp"
#include "onnx/messages.hpp"
#include "tenon/ndarray.hpp"
#include "tenon/onnx.hpp"

// What an operator's importer sees. To add an operator, write a function from a Call to its
// results in operators/, using Tenon's eager functions, and give it a row in that file's table.

namespace tenon::onnx {

/// Positions among a node's inputs, or among its outputs.
class InputSet {
 public:
  static constexpr size_t capacity = 32;

  constexpr InputSet() = default;
  constexpr InputSet(std::initializer_list<size_t> inputs) {
    for (const size_t input : inputs) insert(input);
  }
  constexpr void insert(size_t input) { bits_ |= input < capacity ? 1U << input : 0; }
  bool empty() const { return bits_ == 0; }
  bool has_any_from(size_t first) const { return bits_ >> first != 0; }
  bool contains(size_t input) const { return input < capacity && (bits_ >> input & 1) != 0; }

 private:
  uint32_t bits_ = 0;
};

/// What a value of a graph holds: an array, a sequence of arrays, or neither, as an empty optional
/// and an input that is left out do. An optional that is not empty is its element.
struct Item {
  Item(NDArray value = {}) : array(std::move(value)) {}
  explicit Item(Arrays values) : sequence(std::make_shared<const Arrays>(std::move(values))) {}

  bool is_empty() const { return !array.defined() && !sequence; }
  /// Throws unless it is an array.
  const NDArray& as_array() const;

  NDArray array;
  std::shared_ptr<const Arrays> sequence;
};

using Items = std::vector<Item>;

/// Throws unless each is an array.
Arrays arrays_of(const Items& items);
inline Items items_of(const Arrays& arrays) { return {arrays.begin(), arrays.end()}; }

/// A node's attributes, and the opset that gives them their meaning. Reading one as the wrong type
/// throws, and so does reading a missing one without a default.
struct NodeAttributes {
  bool has_attribute(std::string_view name) const { return find(name) != nullptr; }
  int64_t integer(std::string_view name, std::optional<int64_t> fallback = {}) const;
  bool flag(std::string_view name, bool fallback = false) const;
  double real(std::string_view name, std::optional<double> fallback = {}) const;
  std::string_view text(std::string_view name, std::optional<std::string_view> fallback = {}) const;
  /// Lists are empty if they are missing.
  std::vector<int64_t> integers(std::string_view name) const;
  std::vector<double> reals(std::string_view name) const;
  std::vector<std::string> texts(std::string_view name) const;

  const AttributeValue* find(std::string_view name) const;
  void add(std::string name, AttributeValue value);

  int64_t opset = 0;
  InputSet named_inputs;
  InputSet named_outputs;
  std::vector<std::pair<std::string, std::shared_ptr<const AttributeValue>>> values;
  NDArray tensor;                         ///< That of its tensor attribute, if it has one.
  std::optional<NarrowType> tensor_type;  ///< If that holds narrow integers.
  /// In a model that is trained, the mode. It overrides the node's own.
  std::optional<bool> training;
};

struct Program;
struct Step;

/// One execution of a node.
class Call {
 public:
  /// `items` are the node's inputs, then its draw or the outer values that its subgraphs use.
  Call(const Program& program, const Step& step, Items items);

  const NodeAttributes& node;

  size_t input_count() const;
  bool has(size_t input) const { return input < input_count() && !items_[input].is_empty(); }
  /// An input; throws if it is left out.
  const NDArray& operator[](size_t input) const;
  /// An input, undefined if it is left out.
  NDArray optional(size_t input) const { return has(input) ? (*this)[input] : NDArray(); }
  /// The inputs from `first` on; throws if one is left out.
  Arrays inputs(size_t first = 0) const;
  /// An input of any kind, and one that must be a sequence.
  Item item(size_t input) const { return has(input) ? items_[input] : Item(); }
  const Arrays& sequence(size_t input) const;
  /// The type of an input whose bytes stand for narrower integers.
  std::optional<NarrowType> narrow_type(size_t input) const;
  /// For an operator that `draws`: an i64 that is another in each run of the node.
  const NDArray& draw() const { return items_.back().array; }

  /// The elements of an input that the operator's row says it reads; none if it is left out.
  std::vector<int64_t> integers(size_t input) const;
  std::vector<double> reals(size_t input) const;
  /// The integers that are the attribute `name` before opset `since`, and an input from then on.
  std::vector<int64_t> integers(std::string_view name, size_t input, int64_t since) const;
  /// The same as sizes, which stay open if they are. Reading them as numbers would have the model
  /// traced again for each value, and so would `shape()` and `size()` of an array.
  Sizes sizes(size_t input) const;
  Sizes sizes(std::string_view name, size_t input, int64_t since) const;
  /// The only element of such an input.
  Size size(size_t input) const;

  /// The same call on what `change` makes of each input and outer value.
  Call with_each(const std::function<NDArray(const NDArray&)>& change) const;
  /// The same call with another input.
  Call with(size_t input, const NDArray& array) const;

  size_t output_count() const;
  /// Whether the node names this output.
  bool wants(size_t output) const;

  /// The outputs of the graph in an attribute.
  Items run_graph(std::string_view name, Items arguments = {}) const;
  /// The outputs of the function body that ONNX gives the node for these inputs.
  Arrays run_function() const;
  /// What such a graph declares of its outputs.
  const std::vector<ValueInfo>& declared_outputs(std::string_view name) const;

 private:
  const Program& program_;
  const Step& step_;
  Items items_;
};

struct Traits {
  /// Whether its outputs are sequences or optionals.
  enum class Containers : uint8_t { never, as_first_input, always };

  /// The inputs whose elements the importer reads. All others may be placeholders.
  InputSet reads;
  /// Those of them that it reads as sizes, and of which one trace so takes any value.
  InputSet reads_as_sizes;
  /// The inputs of which only the shape and dtype matter.
  InputSet measures;
  /// Whether its results' shapes depend on data. It is traced only if all that it reads is known.
  bool is_dynamic = false;
  /// The first opset whose meaning the importer has.
  int64_t since = 1;
  /// Says at load what of a node the importer cannot do, as in "with activation Elu", or nothing.
  std::string (*refusal)(const NodeAttributes& node) = nullptr;
  /// Picks out the nodes that are dynamic, where not all are.
  bool (*is_dynamic_if)(const NodeAttributes& node) = nullptr;
  Containers containers = Containers::never;
  /// It needs a draw, or does so only if this input is true.
  bool draws = false;
  std::optional<size_t> draws_if = {};
};

struct Operator {
  std::string_view name;
  std::variant<NDArray (*)(const Call&), Arrays (*)(const Call&), Items (*)(const Call&)> import;
  Traits traits;
};

/// The importer of an operator, or null. Outside ONNX's own domain, the name is "domain.type".
const Operator* find_operator(std::string_view name);

/// As Traits::refusal, for an operator that runs as its function body.
std::string refuse_body(std::string_view name, const NodeAttributes& node);

/// An f16 or bf16 array in f32, and any other as it is.
NDArray widened(const NDArray& x);

/// Whether the dtype is i64 or u64, some of whose values a double would round.
constexpr bool is_wide_integer(DType dtype) { return dtype == DType::i64 || dtype == DType::u64; }

/// An array of x's shape that has `value` everywhere, and takes no memory.
NDArray filled_like(const NDArray& x, double value, DType dtype);

/// 0, 1, ... along an axis of x, as i64.
NDArray positions_of(const NDArray& x, int64_t axis);
/// An i64 array of rank 0.
NDArray scalar_of(const Size& size);

/// An axis counted from the front; throws unless it is in [-rank, rank).
size_t axis_index(int64_t axis, size_t rank);
/// Throws unless the array has a rank from `lowest` to `highest`.
void check_rank(const NDArray& x, std::string_view role, size_t lowest, size_t highest = max_rank);

}  // namespace tenon::onnx
