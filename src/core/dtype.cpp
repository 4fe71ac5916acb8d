#include <algorithm>
#include <array>
#include <cmath>

#include "core/elements.hpp"
#include "core/errors.hpp"

namespace tenon {
namespace {

constexpr std::array<std::string_view, 9> dtype_names = {"f32", "f64", "bf16", "f16", "i8",
                                                         "u8",  "i32", "i64",  "bool"};

}  // namespace

BFloat16::BFloat16(float value) : bits(float_to_bf16(value)) {}

BFloat16::operator float() const { return bf16_to_float(bits); }

Float16::Float16(float value) : bits(std::signbit(value) ? 0x8000 : 0) {
  const float size = std::fabs(value);
  if (std::isnan(value)) {
    bits |= 0x7E00;
  } else if (size >= 65520.0F) {
    bits |= 0x7C00;
  } else if (size < 0x1p-14F) {
    bits |= static_cast<uint16_t>(std::nearbyint(size * 0x1p24F));
  } else {
    const uint32_t rebiased = std::bit_cast<uint32_t>(size) - ((127U - 15U) << 23);
    bits |= (rebiased + 0xFFF + ((rebiased >> 13) & 1)) >> 13;
  }
}

Float16::operator float() const {
  const uint32_t magnitude = bits & 0x7FFFU;
  const uint32_t exponent_shift = magnitude >= 0x7C00 ? 255 - 31 : 127 - 15;
  const float size = magnitude < 0x400
                         ? static_cast<float>(magnitude) * 0x1p-24F
                         : std::bit_cast<float>((magnitude << 13) + (exponent_shift << 23));
  return (bits & 0x8000) != 0 ? -size : size;
}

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
