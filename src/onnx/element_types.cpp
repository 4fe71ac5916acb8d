#include "onnx/element_types.hpp"

#include <algorithm>
#include <span>

#include "onnx/messages.hpp"
#include "tenon/ops/binary.hpp"
#include "tenon/ops/concat.hpp"
#include "tenon/ops/views.hpp"

namespace tenon::onnx {
namespace {

struct ElementType {
  ElementType(DType known) : name(to_string(known)), dtype(known) {}
  ElementType(const char* unknown) : name(unknown) {}
  ElementType(const char* own, NarrowType type) : name(own), narrow(type) {}

  std::string_view name;
  std::optional<DType> dtype;
  std::optional<NarrowType> narrow;
};

// In the order of ONNX's numbers.
std::span<const ElementType> element_types() {
  static const ElementType types[] = {"undefined",
                                      DType::f32,
                                      DType::u8,
                                      DType::i8,
                                      DType::u16,
                                      DType::i16,
                                      DType::i32,
                                      DType::i64,
                                      "string",
                                      DType::boolean,
                                      DType::f16,
                                      DType::f64,
                                      DType::u32,
                                      DType::u64,
                                      "complex64",
                                      "complex128",
                                      DType::bf16,
                                      "float8e4m3fn",
                                      "float8e4m3fnuz",
                                      "float8e5m2",
                                      "float8e5m2fnuz",
                                      {"uint4", {4, DType::u8}},
                                      {"int4", {4, DType::i8}},
                                      "float4e2m1",
                                      "float8e8m0",
                                      {"uint2", {2, DType::u8}},
                                      {"int2", {2, DType::i8}}};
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

std::optional<NarrowType> find_narrow_type(int64_t type) {
  return is_listed(type) ? element_types()[type].narrow : std::nullopt;
}

NDArray NarrowType::wrapped(const NDArray& x) const {
  return shift_right(shift_left(x.astype(held), 8 - bits), 8 - bits);
}

NDArray NarrowType::unpacked(const NDArray& bytes, int64_t count) const {
  Arrays parts;
  for (int64_t shift = 0; shift < 8; shift += bits)
    parts.push_back(wrapped(shift_right(bytes, shift)));
  const auto last = static_cast<int64_t>(bytes.rank()) - 1;
  const NDArray values = flatten(stack(parts, last + 1), last);
  if (sized::size(values, last) < count)
    fail({bytes.shape(), " bytes do not hold rows of ", count, " values of ", bits, " bits"});
  return sized::size(values, last) == count ? values : slice(values, last, 0, count);
}

}  // namespace tenon::onnx
