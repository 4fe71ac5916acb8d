#include "onnx/element_types.hpp"

#include <algorithm>
#include <span>

#include "onnx/messages.hpp"

namespace tenon::onnx {
namespace {

struct ElementType {
  ElementType(DType known) : name(to_string(known)), dtype(known) {}
  ElementType(const char* unknown) : name(unknown) {}

  std::string_view name;
  std::optional<DType> dtype;
};

// In the order of ONNX's numbers.
std::span<const ElementType> element_types() {
  static const ElementType types[] = {
      "undefined",      DType::f32,  DType::u8,      DType::i8,        "uint16",
      "int16",          DType::i32,  DType::i64,     "string",         DType::boolean,
      DType::f16,       DType::f64,  "uint32",       "uint64",         "complex64",
      "complex128",     DType::bf16, "float8e4m3fn", "float8e4m3fnuz", "float8e5m2",
      "float8e5m2fnuz", "uint4",     "int4",         "float4e2m1",     "float8e8m0",
      "uint2",          "int2"};
  return types;
}

bool is_listed(int64_t type) { return type >= 0 && type < std::ssize(element_types()); }

}  // namespace

std::optional<DType> find_dtype(int64_t type) {
  return is_listed(type) ? element_types()[type].dtype : std::nullopt;
}

DType to_dtype(int64_t type) {
  if (const std::optional<DType> dtype = find_dtype(type)) return *dtype;
  fail<Unsupported>({"Tenon has no arrays of ", element_type_name(type)});
}

int element_type(DType dtype) {
  const std::span<const ElementType> types = element_types();
  return static_cast<int>(std::ranges::find(types, dtype, &ElementType::dtype) - types.begin());
}

std::string element_type_name(int64_t type) {
  return is_listed(type) ? std::string(element_types()[type].name) : text({"element type ", type});
}

}  // namespace tenon::onnx
