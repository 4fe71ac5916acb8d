#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <variant>

#include "onnx/attribute_value.hpp"
#include "onnx/messages.hpp"
#include "tenon/ndarray.hpp"
#include "tenon/onnx.hpp"

// What an operator's importer sees. To add an operator, write a function from a Call to its
// results in operators/, using Tenon's eager functions, and give it a row in that file's table.

namespace tenon::onnx {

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

  int64_t opset = 0;
  size_t named_outputs = 0;
  std::vector<std::pair<std::string, std::shared_ptr<const AttributeValue>>> values;
  NDArray tensor;  ///< That of its tensor attribute, if it has one.
};

struct Program;
struct Step;

/// One execution of a node.
class Call {
 public:
  /// `arrays` are the node's inputs, then the outer values that its subgraphs use.
  Call(const Program& program, const Step& step, Arrays arrays);

  const NodeAttributes& node;

  size_t input_count() const;
  bool has(size_t input) const { return input < input_count() && arrays_[input].defined(); }
  /// An input; throws if it is left out.
  const NDArray& operator[](size_t input) const;
  /// An input, undefined if it is left out.
  NDArray optional(size_t input) const { return has(input) ? arrays_[input] : NDArray(); }
  /// The inputs from `first` on; throws if one is left out.
  Arrays inputs(size_t first = 0) const;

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

  size_t output_count() const;
  /// Whether the node names this output.
  bool wants(size_t output) const;

  /// The outputs of the graph in an attribute.
  Arrays run_graph(std::string_view name, Arrays arguments = {}) const;
  /// The outputs of the function body that ONNX gives the node for these inputs.
  Arrays run_function() const;
  /// What such a graph declares of its outputs.
  const std::vector<ValueInfo>& declared_outputs(std::string_view name) const;

 private:
  const Program& program_;
  const Step& step_;
  Arrays arrays_;
};

/// Positions among a node's inputs.
class InputSet {
 public:
  static constexpr size_t capacity = 32;

  constexpr InputSet() = default;
  constexpr InputSet(std::initializer_list<size_t> inputs) {
    for (const size_t input : inputs) insert(input);
  }
  constexpr void insert(size_t input) { bits_ |= 1U << input; }
  bool empty() const { return bits_ == 0; }
  bool contains(size_t input) const { return input < capacity && (bits_ >> input & 1) != 0; }

 private:
  uint32_t bits_ = 0;
};

struct Traits {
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
};

struct Operator {
  std::string_view name;
  std::variant<NDArray (*)(const Call&), Arrays (*)(const Call&)> import;
  Traits traits;
};

/// The importer of an operator, or null. Outside ONNX's own domain, the name is "domain.type".
const Operator* find_operator(std::string_view name);

/// As Traits::refusal, for an operator that runs as its function body.
std::string refuse_body(std::string_view name, const NodeAttributes& node);

/// An f16 or bf16 array in f32, and any other as it is.
NDArray widened(const NDArray& x);

/// 0, 1, ... along an axis of x, as i64.
NDArray positions_of(const NDArray& x, int64_t axis);
/// An i64 array of rank 0.
NDArray scalar_of(const Size& size);

/// An axis counted from the front; throws unless it is in [-rank, rank).
size_t axis_index(int64_t axis, size_t rank);
/// Throws unless the array has a rank from `lowest` to `highest`.
void check_rank(const NDArray& x, std::string_view role, size_t lowest, size_t highest = max_rank);

}  // namespace tenon::onnx
