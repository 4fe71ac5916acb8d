// The field numbers are those of onnx.proto. Fields that do not bear on a result are skipped.

#include "onnx/syntax.hpp"

#include <algorithm>
#include <cstring>
#include <unordered_set>

#include "onnx/element_types.hpp"
#include "onnx/limits.hpp"
#include "onnx/messages.hpp"
#include "onnx/order.hpp"
#include "onnx/wire.hpp"

namespace tenon::onnx {
namespace {

std::string_view domain_named(std::string_view name) { return name == "ai.onnx" ? "" : name; }

void add_opset(std::string_view message, Opsets& opsets) {
  std::string_view domain;
  int64_t version = 0;
  for (Fields field(message); field.next();) {
    if (field.number() == 1) domain = domain_named(field.bytes());
    if (field.number() == 2) version = field.integer();
  }
  opsets[domain] = std::max(opsets[domain], version);
}

Dimension dimension(std::string_view message) {
  Dimension result;
  for (Fields field(message); field.next();) {
    if (field.number() == 1) result.size = std::max<int64_t>(field.integer(), -1);
    if (field.number() == 2) result.name = printable(field.bytes());
  }
  return result;
}

std::string shape_text(const std::vector<Dimension>& shape) {
  std::vector<std::string> sizes;
  for (const auto& [size, name] : shape) {
    sizes.push_back(size >= 0 ? std::to_string(size) : name.empty() ? "?" : name);
  }
  return "[" + listed(sizes) + "]";
}

void append_reals(std::string_view bytes, std::vector<double>& values) {
  for (size_t offset = 0; offset < bytes.size(); offset += sizeof(float)) {
    float value = 0;
    std::memcpy(&value, bytes.data() + offset, sizeof value);
    values.push_back(value);
  }
}

// Makes the kind agree with the values. Old files name no kind, and some leave out a zero.
void settle_kind(AttributeValue& value, int64_t kind_of_values) {
  if (value.kind == AttributeValue::none) value.kind = kind_of_values;
  if (value.kind == AttributeValue::integer) value.integer_values.resize(1);
  if (value.kind == AttributeValue::real) value.real_values.resize(1);
  if (value.kind == AttributeValue::string) value.text_values.resize(1);
}

void refuse_type(const char* type, Declaration& value) {
  value.info.type = type;
  value.unsupported = text({"type ", type});
}

class Parser {
 public:
  ModelFile model(std::string_view message) {
    ModelFile result;
    bool has_graph = false;
    for (Fields field(message); next(field);) {
      switch (field.number()) {
        case 1: result.ir_version = field.integer(); break;
        case 2: result.producer = field.bytes(); break;
        case 3: result.producer_version = field.bytes(); break;
        case 4: result.domain = field.bytes(); break;
        case 5: result.version = field.integer(); break;
        case 6: result.description = field.bytes(); break;
        case 14: result.metadata.insert(parse_entry(field.bytes())); break;
        case 7:
          result.graph = graph(field.bytes());
          has_graph = true;
          break;
        case 8: add_opset(field.bytes(), result.opsets); break;
        case 25: result.functions.push_back(function(field.bytes())); break;
        default: break;
      }
    }
    if (!has_graph) fail<FileError>({"it is damaged, or no ONNX model: it holds no graph"});
    if (result.opsets.empty()) fail<FileError>({"it is damaged: it names no opset"});
    return result;
  }

  Function function(std::string_view message) {
    Function result;
    for (Fields field(message); next(field);) {
      switch (field.number()) {
        case 1: result.name = field.bytes(); break;
        case 4: result.body.inputs.push_back({field.bytes()}); break;
        case 5: result.body.outputs.push_back({field.bytes()}); break;
        case 7: result.body.nodes.push_back(node(field.bytes())); break;
        case 9: add_opset(field.bytes(), result.opsets); break;
        case 10: result.domain = domain_named(field.bytes()); break;
        case 11: result.defaults.push_back(attribute(field.bytes())); break;
        case 13: result.overload = field.bytes(); break;
        default: break;
      }
    }
    order_nodes(result.body);
    return result;
  }

  Attribute attribute(std::string_view message) {
    Attribute result{.message = message};
    AttributeValue value;
    int64_t kind_of_values = AttributeValue::none;
    for (Fields field(message); field.next();) {
      switch (field.number()) {
        case 1: result.name = field.bytes(); break;
        case 2: value.real_values = {field.real()}; break;
        case 3: value.integer_values = {field.integer()}; break;
        case 4: value.text_values = {std::string(field.bytes())}; break;
        case 5: result.tensor = std::make_shared<Tensor>(parse_tensor(field.bytes())); break;
        case 6: result.graph = std::make_shared<Graph>(graph(field.bytes())); break;
        case 7: append_reals(field.fixed(sizeof(float)), value.real_values); break;
        case 8: field.append_integers(value.integer_values); break;
        case 9:
          check_part_count(++parts_);
          value.text_values.emplace_back(field.bytes());
          break;
        case 20: value.kind = field.integer(); break;
        case 21: result.reference = field.bytes(); break;
        case 22: result.tensor = std::make_shared<Tensor>(sparse_tensor(field.bytes())); break;
        default: break;
      }
      // The fields for values are numbered one above their kinds.
      if (field.number() >= 2 && field.number() <= 9) kind_of_values = field.number() - 1;
    }
    settle_kind(value, kind_of_values);
    result.value = std::make_shared<AttributeValue>(std::move(value));
    return result;
  }

 private:
  // As Fields::next, for messages whose fields take more memory once parsed than they do here.
  bool next(Fields& field) {
    if (!field.next()) return false;
    check_part_count(++parts_);
    return true;
  }

  Graph graph(std::string_view message) {
    if (++depth_ > max_nesting) {
      fail<Unsupported>({"its graphs are nested more than ", max_nesting, " deep"});
    }
    Graph result;
    for (Fields field(message); next(field);) {
      switch (field.number()) {
        case 1: result.nodes.push_back(node(field.bytes())); break;
        case 2: result.name = field.bytes(); break;
        case 5: result.initializers.push_back(parse_tensor(field.bytes())); break;
        case 10: result.description = field.bytes(); break;
        case 11: result.inputs.push_back(declaration(field.bytes())); break;
        case 12: result.outputs.push_back(declaration(field.bytes())); break;
        case 13: result.value_infos.push_back(field.bytes()); break;
        case 15: result.initializers.push_back(sparse_tensor(field.bytes())); break;
        case 16: result.metadata.push_back(field.bytes()); break;
        default: break;
      }
    }
    std::unordered_set<std::string_view> weights;
    for (const Tensor& initializer : result.initializers) weights.insert(initializer.name);
    std::erase_if(result.inputs, [&](const auto& input) { return weights.contains(input.name); });
    order_nodes(result);
    --depth_;
    return result;
  }

  Node node(std::string_view message) {
    check_node_count(++nodes_);
    Node result{.message = message};
    for (Fields field(message); next(field);) {
      switch (field.number()) {
        case 1: result.inputs.push_back(field.bytes()); break;
        case 2: result.outputs.push_back(field.bytes()); break;
        case 3: result.name = field.bytes(); break;
        case 4: result.type = field.bytes(); break;
        case 5: result.attributes.push_back(attribute(field.bytes())); break;
        case 7: result.domain = domain_named(field.bytes()); break;
        case 8: result.overload = field.bytes(); break;
        default: break;
      }
    }
    return result;
  }

  static Tensor sparse_tensor(std::string_view message) {
    Tensor result{.sparse_parts = std::vector<Tensor>(2)};
    for (Fields field(message); field.next();) {
      if (field.number() <= 2)
        result.sparse_parts[field.number() - 1] = parse_tensor(field.bytes());
      if (field.number() == 3) field.append_integers(result.dims);
    }
    result.name = result.sparse_parts[0].name;
    result.type = result.sparse_parts[0].type;
    return result;
  }

  Declaration declaration(std::string_view message) {
    Declaration result{.info = {.type = "any"}};
    for (Fields field(message); next(field);) {
      if (field.number() == 1) result.name = field.bytes();
      if (field.number() != 2) continue;
      for (Fields type(field.bytes()); type.next();) {
        result.is_container |= type.number() == 4 || type.number() == 9;
        switch (type.number()) {
          case 1: declare_array(type.bytes(), result); break;
          case 4: refuse_type("sequence", result); break;
          case 5: refuse_type("map", result); break;
          case 7: refuse_type("opaque", result); break;
          case 8: refuse_type("sparse tensor", result); break;
          case 9: refuse_type("optional", result); break;
          default: break;
        }
      }
    }
    result.info.name = result.name;
    return result;
  }

  void declare_array(std::string_view message, Declaration& result) {
    ValueInfo& info = result.info;
    int64_t type = 0;
    for (Fields field(message); field.next();) {
      if (field.number() == 1) type = field.integer();
      if (field.number() != 2) continue;
      info.shape.emplace();
      for (Fields axis(field.bytes()); next(axis);) {
        if (axis.number() == 1) info.shape->push_back(dimension(axis.bytes()));
      }
    }
    result.element_type = type;
    const std::optional<NarrowType> narrow = find_narrow_type(type);
    info.dtype = narrow ? narrow->held : find_dtype(type);
    info.type = type == 0 ? "any" : element_type_name(type);
    if (type != 0 && !info.dtype) result.unsupported = "type " + info.type;
    if (info.shape && info.shape->size() > max_rank) {
      result.unsupported = text({"rank above ", max_rank});
    }
    info.type += info.shape ? shape_text(*info.shape) : "[...]";
  }

  int depth_ = 0;
  size_t nodes_ = 0;
  size_t parts_ = 0;
};

}  // namespace

const AttributeValue* Node::value(std::string_view key) const {
  const auto found = std::ranges::find(attributes, key, &Attribute::name);
  return found == attributes.end() ? nullptr : found->value.get();
}

double Node::number(std::string_view key, double fallback) const {
  const AttributeValue* const found = value(key);
  if (found == nullptr) return fallback;
  if (found->kind == AttributeValue::integer) return static_cast<double>(found->integer_values[0]);
  return found->kind == AttributeValue::real ? found->real_values[0] : fallback;
}

ModelFile parse_model(std::string_view bytes) { return Parser().model(bytes); }

Function parse_function(std::string_view bytes) { return Parser().function(bytes); }

Attribute parse_attribute(std::string_view bytes) { return Parser().attribute(bytes); }

std::pair<std::string_view, std::string_view> parse_entry(std::string_view bytes) {
  std::pair<std::string_view, std::string_view> entry;
  for (Fields field(bytes); field.next();) {
    if (field.number() == 1) entry.first = field.bytes();
    if (field.number() == 2) entry.second = field.bytes();
  }
  return entry;
}

Tensor parse_tensor(std::string_view bytes) {
  Tensor result{.message = bytes};
  for (Fields field(bytes); field.next();) {
    if (field.number() == 1) field.append_integers(result.dims);
    if (field.number() == 2) result.type = field.integer();
    if (field.number() == 8) result.name = field.bytes();
  }
  return result;
}

}  // namespace tenon::onnx
