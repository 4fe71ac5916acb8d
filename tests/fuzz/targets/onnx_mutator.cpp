#include "fuzz/targets/onnx_mutator.hpp"

#include <onnx/defs/schema.h>

#include <cmath>
#include <cstring>

namespace tenon::fuzz {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using google::protobuf::Reflection;

template <class List>
const auto& pick(const List& list, Random& random) {
  return *std::next(std::begin(list), static_cast<ptrdiff_t>(random() % std::size(list)));
}

float awkward_real(Random& random) {
  constexpr float edges[] = {0.5F, -0.25F, 1e-30F, 1e-45F, 1e30F, INFINITY, -INFINITY, NAN};
  return random() % 2 == 0 ? pick(edges, random) : static_cast<float>(awkward_integer(random));
}

/// One element of one field that a model has.
struct Place {
  Message* message;
  const FieldDescriptor* field;
  int index;  ///< -1 if the field is not repeated.

  const Reflection& access() const { return *message->GetReflection(); }
  bool is_repeated() const { return index >= 0; }
  bool is_message() const { return field->cpp_type() == FieldDescriptor::CPPTYPE_MESSAGE; }
  bool is_text() const { return field->cpp_type() == FieldDescriptor::CPPTYPE_STRING; }
  Message& child() const {
    return is_repeated() ? *access().MutableRepeatedMessage(message, field, index)
                         : *access().MutableMessage(message, field);
  }
  std::string text() const {
    return is_repeated() ? access().GetRepeatedString(*message, field, index)
                         : access().GetString(*message, field);
  }
  /// Calls the setter for a single field, or that for a repeated one.
  template <class Single, class Repeated, class T>
  void set(Single single, Repeated repeated, T value) const {
    if (is_repeated())
      (access().*repeated)(message, field, index, value);
    else
      (access().*single)(message, field, value);
  }
};

void list_places(Message& message, std::vector<Place>& places) {
  std::vector<const FieldDescriptor*> fields;
  message.GetReflection()->ListFields(message, &fields);
  for (const FieldDescriptor* field : fields) {
    const int end = field->is_repeated() ? message.GetReflection()->FieldSize(message, field) : 0;
    for (int index = field->is_repeated() ? 0 : -1; index < end; ++index) {
      places.push_back({&message, field, index});
      if (places.back().is_message()) list_places(places.back().child(), places);
    }
  }
}

template <class T>
void overwrite_element(std::string& data, T value, Random& random) {
  const size_t count = data.size() / sizeof(T);
  if (count > 0) std::memcpy(data.data() + random() % count * sizeof(T), &value, sizeof(T));
}

std::string new_text(const Place& place, const Place& other, Random& random) {
  static const std::vector<onnx::OpSchema> schemas = onnx::OpSchemaRegistry::get_all_schemas();
  if (place.field->name() == "op_type") return pick(schemas, random).Name();
  if (place.field->name() != "raw_data") return other.is_text() ? other.text() : "";
  std::string data = place.text();
  if (static_cast<onnx::TensorProto*>(place.message)->data_type() == onnx::TensorProto::FLOAT)
    overwrite_element(data, awkward_real(random), random);
  else
    overwrite_element(data, awkward_integer(random), random);
  return data;
}

/// Gives the node an attribute that its operator has, with awkward values.
void add_attribute(onnx::NodeProto& node, Random& random) {
  const onnx::OpSchema* const schema = onnx::OpSchemaRegistry::Schema(node.op_type());
  if (schema == nullptr || schema->attributes().empty()) return;
  const auto& [name, known] = pick(schema->attributes(), random);
  onnx::AttributeProto& attribute = *node.add_attribute();
  attribute.set_name(name);
  attribute.set_type(known.type);
  if (known.type == onnx::AttributeProto::INT) attribute.set_i(awkward_integer(random));
  if (known.type == onnx::AttributeProto::FLOAT) attribute.set_f(awkward_real(random));
  if (known.type != onnx::AttributeProto::INTS) return;
  for (uint64_t count = random() % 5; count > 0; --count)
    attribute.add_ints(awkward_integer(random));
}

void change_message(const Place& place, const Place& other, Random& random) {
  Message& child = place.child();
  if (child.GetDescriptor() == onnx::NodeProto::descriptor() && random() % 2 == 0) {
    return add_attribute(static_cast<onnx::NodeProto&>(child), random);
  }
  const bool fits = other.is_message() && other.child().GetDescriptor() == child.GetDescriptor();
  const std::string copy = (fits ? other.child() : child).SerializeAsString();
  Message& to =
      place.is_repeated() ? *place.access().AddMessage(place.message, place.field) : child;
  demand(to.ParseFromString(copy), "a copy must parse");
}

void change(const Place& place, const Place& other, Random& random) {
  const Reflection& access = place.access();
  if (random() % 8 == 0) {
    if (!place.is_repeated()) return access.ClearField(place.message, place.field);
    const int last = access.FieldSize(*place.message, place.field) - 1;
    access.SwapElements(place.message, place.field, place.index, last);
    return access.RemoveLast(place.message, place.field);
  }
  const int64_t integer = awkward_integer(random);
  switch (place.field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_MESSAGE: return change_message(place, other, random);
    case FieldDescriptor::CPPTYPE_INT32:
      return place.set(&Reflection::SetInt32, &Reflection::SetRepeatedInt32,
                       static_cast<int32_t>(integer));
    case FieldDescriptor::CPPTYPE_INT64:
      return place.set(&Reflection::SetInt64, &Reflection::SetRepeatedInt64, integer);
    case FieldDescriptor::CPPTYPE_FLOAT:
      return place.set(&Reflection::SetFloat, &Reflection::SetRepeatedFloat, awkward_real(random));
    case FieldDescriptor::CPPTYPE_STRING: {
      std::string text = new_text(place, other, random);
      if (!place.is_repeated())
        return access.SetString(place.message, place.field, std::move(text));
      return access.SetRepeatedString(place.message, place.field, place.index, std::move(text));
    }
    default: return;
  }
}

}  // namespace

std::string change_model(std::string bytes, Random& random) {
  onnx::ModelProto model;
  std::vector<Place> places;
  if (model.ParseFromString(bytes)) list_places(model, places);
  if (places.empty()) return bytes;
  const Place& place = pick(places, random);
  change(place, pick(places, random), random);
  return model.SerializeAsString();
}

}  // namespace tenon::fuzz
