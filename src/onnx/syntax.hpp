#pragma once

#include <map>
#include <memory>
#include <string_view>
#include <vector>

#include "onnx/attribute_value.hpp"
#include "tenon/onnx.hpp"

// A model as its file spells it. Names and data are views of the file's bytes.

namespace tenon::onnx {

using Names = std::vector<std::string_view>;
/// Versions by domain. ONNX's own domain is the empty one.
using Opsets = std::map<std::string_view, int64_t>;

struct Tensor {
  std::string_view name;
  int64_t type = 0;  ///< One of ONNX's element types.
  std::vector<int64_t> dims;
  std::string_view message;  ///< Whose elements are read only when they are needed.
  /// For a sparse tensor: its values, then their indices.
  std::vector<Tensor> sparse_parts;
};

struct Graph;

struct Attribute {
  std::string_view name;
  std::string_view reference;  ///< In a function: the caller's attribute that gives the value.
  std::string_view message;
  std::shared_ptr<const AttributeValue> value;
  std::shared_ptr<const Tensor> tensor;
  std::shared_ptr<const Graph> graph;
};

struct Node {
  /// Null if it has no attribute of that name.
  const AttributeValue* value(std::string_view key) const;
  /// An attribute that is one integer or real.
  double number(std::string_view key, double fallback) const;

  std::string_view name;
  std::string_view type;
  std::string_view domain;
  std::string_view overload;
  Names inputs;  ///< An empty name is an optional input or output that is left out.
  Names outputs;
  std::vector<Attribute> attributes;
  std::string_view message;
};

struct Declaration {
  std::string_view name;
  ValueInfo info;
  std::string unsupported;  ///< What it is, if Tenon has no such arrays.
  bool is_container =
      false;  ///< A sequence or an optional, which only a subgraph may take or give.
  int64_t element_type = 0;
};

struct Graph {
  std::string_view name;
  std::vector<Node> nodes;  ///< Each after those that it depends on.
  std::vector<Tensor> initializers;
  std::vector<Declaration> inputs;  ///< Without those that are initializers.
  std::vector<Declaration> outputs;
  Names outer_names;  ///< Those that it uses and does not define.
  std::string_view description;
  Names value_infos;  ///< Both are lists of messages.
  Names metadata;
};

struct Function {
  std::string_view name;
  std::string_view domain;
  std::string_view overload;
  Opsets opsets;
  Graph body;
  std::vector<Attribute> defaults;
};

struct ModelFile {
  int64_t ir_version = 0;
  std::string_view producer;
  std::string_view producer_version;
  Opsets opsets;
  Graph graph;
  std::vector<Function> functions;
  std::string_view domain;
  int64_t version = 0;
  std::string_view description;
  std::map<std::string_view, std::string_view> metadata;
};

/// These throw FileError for damaged bytes or a cycle, and Unsupported beyond a limit.
ModelFile parse_model(std::string_view bytes);
Function parse_function(std::string_view bytes);
Attribute parse_attribute(std::string_view bytes);
Tensor parse_tensor(std::string_view bytes);
/// The key and the value of a StringStringEntryProto.
std::pair<std::string_view, std::string_view> parse_entry(std::string_view bytes);

}  // namespace tenon::onnx
