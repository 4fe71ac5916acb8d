#include <algorithm>
#include <array>

#include "core/elements.hpp"
#include "core/errors.hpp"

namespace tenon {
namespace {

constexpr std::array<std::string_view, dtype_count> dtype_names = {
    "f32", "f64", "bf16", "f16", "i8", "u8", "i32", "i64", "bool", "i16", "u16", "u32", "u64"};

}  // namespace

BFloat16::BFloat16(float value) : bits(float_to_bf16(value)) {}

BFloat16::operator float() const { return bf16_to_float(bits); }

Float16::Float16(float value) : bits(float_to_f16(value)) {}

Float16::operator float() const { return f16_to_float(bits); }

std::string_view to_string(DType dtype) {
  const auto index = static_cast<size_t>(dtype);
  return index < dtype_names.size() ? dtype_names[index] : "an unknown dtype";
}

DType parse_dtype(std::string_view name) {
  const auto* found = std::ranges::find(dtype_names, name);
  require(found != dtype_names.end(), "the dtype must be one of ",
          listed({dtype_names.begin(), dtype_names.end()}), ", but is '", name, "'");
  return static_cast<DType>(found - dtype_names.begin());
}

double epsilon_of(DType dtype) {
  switch (dtype) {
    case DType::f64: return 0x1p-52;
    case DType::f32: return 0x1p-23;
    case DType::f16: return 0x1p-10;
    case DType::bf16: return 0x1p-7;
    default: return 0;
  }
}

}  // namespace tenon
