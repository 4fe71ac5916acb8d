#include "runtime/operator/op.hpp"

#include <array>
#include <bit>
#include <utility>

#include "core/errors.hpp"
#include "core/shapes.hpp"
#include "core/sizes/size_table.hpp"
#include "runtime/dispatch/signature.hpp"
#include "tenon/attributes.hpp"

namespace tenon {
namespace {

using Type = Field::Type;
using Fields = std::array<Field, max_fields>;

template <class T>
T& member(const Field& field) {
  return *static_cast<T*>(field.address);
}

int64_t bits_of(double value) { return std::bit_cast<int64_t>(value); }

void sign_field(const Field& field, Signature& signature) {
  switch (field.type) {
    case Type::boolean:
    case Type::choice: return signature.add(member<uint8_t>(field));
    case Type::i32: return signature.add(member<int>(field));
    case Type::i64: return signature.add(member<int64_t>(field));
    case Type::f32: return signature.add(bits_of(member<float>(field)));
    case Type::f64: return signature.add(bits_of(member<double>(field)));
    case Type::dims: return signature.add(member<Dims>(field));
    case Type::text: return signature.add(std::string_view(member<std::string>(field)));
    case Type::reals:
      signature.add(std::ssize(member<std::vector<double>>(field)));
      for (const double value : member<std::vector<double>>(field)) signature.add(bits_of(value));
      return;
    case Type::optional_i64:
      signature.add(member<std::optional<int64_t>>(field) ? 1 : 0);
      return signature.add(member<std::optional<int64_t>>(field).value_or(0));
    case Type::optional_f64:
      signature.add(member<std::optional<double>>(field) ? 1 : 0);
      return signature.add(bits_of(member<std::optional<double>>(field).value_or(0)));
  }
}

template <class T>
Attribute optional_attribute(const std::string& name, const std::optional<T>& value) {
  return value ? Attribute(name, *value) : Attribute(name);
}

Attribute read_field(const Field& field, const std::string& name) {
  switch (field.type) {
    case Type::boolean: return {name, member<bool>(field)};
    case Type::i32: return {name, member<int>(field)};
    case Type::i64: return {name, member<int64_t>(field)};
    case Type::f32: return {name, double{member<float>(field)}};
    case Type::f64: return {name, member<double>(field)};
    case Type::dims: return {name, member<Dims>(field)};
    case Type::text: return {name, member<std::string>(field)};
    case Type::reals: return {name, member<std::vector<double>>(field)};
    case Type::optional_i64: return optional_attribute(name, member<std::optional<int64_t>>(field));
    case Type::optional_f64: return optional_attribute(name, member<std::optional<double>>(field));
    default: return {name, std::string((*field.choices)[member<uint8_t>(field)])};
  }
}

void write_field(const Field& field, const Attribute& value) {
  const bool none = value.kind() == Attribute::Kind::none;
  switch (field.type) {
    case Type::boolean: member<bool>(field) = value.boolean(); break;
    case Type::i32:
      require(std::in_range<int>(value.integer()), to_string(value), " is out of range");
      member<int>(field) = static_cast<int>(value.integer());
      break;
    case Type::i64: member<int64_t>(field) = value.integer(); break;
    case Type::f32: member<float>(field) = static_cast<float>(value.real()); break;
    case Type::f64: member<double>(field) = value.real(); break;
    case Type::dims: member<Dims>(field) = value.integers(); break;
    case Type::text: member<std::string>(field) = value.text(); break;
    case Type::reals: member<std::vector<double>>(field) = value.reals(); break;
    case Type::optional_i64:
      member<std::optional<int64_t>>(field) = none ? std::nullopt : std::optional(value.integer());
      break;
    case Type::optional_f64:
      member<std::optional<double>>(field) = none ? std::nullopt : std::optional(value.real());
      break;
    case Type::choice:
      require(field.choices->contains(value.text()), "attribute '", value.name(),
              "' must be one of {", field.choices->text(), "}, but is '", value.text(), "'");
      member<uint8_t>(field) = static_cast<uint8_t>(field.choices->find(value.text()));
      break;
  }
}

void write_integers(const Field& field, const Dims& values) {
  if (field.type == Type::dims)
    member<Dims>(field) = values;
  else
    member<int64_t>(field) = values[0];
}

void complete_inputs(const NameList& names, Descs& inputs) {
  require(names.is_variadic() || inputs.size() <= names.size(), "takes the inputs {", names.text(),
          "}, but was given ", inputs.size());
  if (inputs.size() < names.size()) inputs.resize(names.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i] && !names.marked(i).ends_with('?'))
      fail("input '", names[i], "' is missing or undefined");
  }
}

}  // namespace

void Op::reference(Inputs /*inputs*/, Outputs /*outputs*/) const { fail("has no reference"); }

std::optional<View> Op::view(const View& /*input*/) const { fail("is not a view"); }

Arrays Op::gradient(const GradientArgs& /*args*/) const {
  fail<Unsupported>("is not differentiable");
}

bool Op::saves(std::string_view array, uint64_t tracked) const {
  const OpNames& own = names();
  for (size_t i = 0; i < own.saved.size(); ++i) {
    const std::string_view entry = own.saved[i];
    if (entry == array) return true;
    // "x:weight" is read only for the gradient of the weight.
    const size_t colon = entry.find(':');
    if (colon == std::string_view::npos || entry.substr(0, colon) != array) continue;
    if ((tracked >> own.inputs.find(entry.substr(colon + 1)) & 1) != 0) return true;
  }
  return false;
}

Rounding Op::rounding(Inputs /*inputs*/) const { return {}; }

double Op::flops(DescSpan /*inputs*/, DescSpan /*outputs*/) const { return 0; }

void Op::sign(Signature& signature) const {
  const OpNames& own_names = names();
  signature.add(reinterpret_cast<intptr_t>(&own_names));
  Fields fields;
  list_fields(fields.data());
  for (size_t i = 0; i < own_names.attributes.size(); ++i) sign_field(fields[i], signature);
}

Attributes Op::attributes() const {
  Fields fields;
  list_fields(fields.data());
  Attributes result;
  for (size_t i = 0; i < names().attributes.size(); ++i) {
    result.push_back(read_field(fields[i], std::string(names().attributes[i])));
  }
  return result;
}

void Op::set(const Attribute& attribute) {
  find_attribute(attributes(), attribute.name());
  Fields fields;
  list_fields(fields.data());
  write_field(fields[names().attributes.find(attribute.name())], attribute);
}

Field Op::field_of(std::string_view attribute) const {
  const size_t index = names().attributes.find(attribute);
  if (index == names().attributes.size()) find_attribute(attributes(), attribute);
  Fields fields;
  list_fields(fields.data());
  require(index < names().attributes.size() &&
              (fields[index].type == Type::dims || fields[index].type == Type::i64),
          "attribute '", attribute, "' takes no sizes");
  return fields[index];
}

void Op::set_sizes(std::string_view attribute, const Sizes& sizes) {
  const Field field = field_of(attribute);
  require(field.type == Type::dims || sizes.size() == 1, "attribute '", attribute,
          "' takes one size, but was given ", sizes.size());
  write_integers(field, samples_of(sizes));
  if (!open_ && !has_open(sizes)) return;
  std::vector<sized::SizeAttribute> open(open_attributes().begin(), open_attributes().end());
  std::erase_if(open, [&](const sized::SizeAttribute& old) { return old.name == attribute; });
  if (has_open(sizes)) open.push_back({std::string(attribute), sizes});
  open_ = std::make_shared<const std::vector<sized::SizeAttribute>>(std::move(open));
}

Sizes Op::sizes(std::string_view attribute) const {
  for (const sized::SizeAttribute& open : open_attributes()) {
    if (open.name == attribute) return open.sizes;
  }
  const Field field = field_of(attribute);
  return field.type == Type::dims ? sizes_from(member<Dims>(field)) : Sizes{member<int64_t>(field)};
}

std::span<const sized::SizeAttribute> Op::open_attributes() const {
  return open_ ? std::span(*open_) : std::span<const sized::SizeAttribute>();
}

std::shared_ptr<Op> Op::bound(const int64_t*& values) const {
  std::shared_ptr<Op> result = clone();
  result->open_ = nullptr;
  for (const sized::SizeAttribute& open : open_attributes()) {
    write_integers(result->field_of(open.name), Dims::of(std::span(values, open.sizes.size())));
    values += open.sizes.size();
  }
  return result;
}

std::string Op::attribute_text() const {
  std::vector<std::string> items;
  for (const Attribute& attribute : attributes()) {
    std::string item = to_string(attribute);
    if (attribute.kind() != Attribute::Kind::none && !item.ends_with("=[]")) {
      items.push_back(std::move(item));
    }
  }
  return listed(items, " ");
}

Descs infer_outputs(const Op& op, Descs& inputs) {
  try {
    complete_inputs(op.names().inputs, inputs);
    Descs outputs = op.infer(inputs);
    for (const Desc& output : outputs) validate_shape(output.shape);
    return outputs;
  } catch (...) {
    rethrow_within(op.name());
  }
}

}  // namespace tenon
