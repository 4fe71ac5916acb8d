#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include "tenon/export.hpp"

namespace tenon {

/// The type of an array's elements.
enum class DType : uint8_t { f32, f64, bf16, f16, i8, u8, i32, i64, boolean, i16, u16, u32, u64 };

/// An element of a bf16 array. Conversion from float rounds to nearest, ties to even.
struct TENON_API BFloat16 {
  BFloat16() = default;
  explicit BFloat16(float value);
  explicit operator float() const;

  uint16_t bits;
};

/// An element of an f16 array. Conversion from float rounds to nearest, ties to even.
struct TENON_API Float16 {
  Float16() = default;
  explicit Float16(float value);
  explicit operator float() const;

  uint16_t bits;
};

/// The dtype whose elements have the C++ type `T`.
template <class T>
constexpr DType dtype_of() {
  constexpr bool is_signed_integer = std::is_integral_v<T> && std::is_signed_v<T>;
  if constexpr (std::is_same_v<T, float>)
    return DType::f32;
  else if constexpr (std::is_same_v<T, double>)
    return DType::f64;
  else if constexpr (std::is_same_v<T, BFloat16>)
    return DType::bf16;
  else if constexpr (std::is_same_v<T, Float16>)
    return DType::f16;
  else if constexpr (std::is_same_v<T, int8_t>)
    return DType::i8;
  else if constexpr (std::is_same_v<T, uint8_t>)
    return DType::u8;
  else if constexpr (is_signed_integer && sizeof(T) == 4)
    return DType::i32;
  else if constexpr (is_signed_integer && sizeof(T) == 8)
    return DType::i64;
  else if constexpr (is_signed_integer && sizeof(T) == 2)
    return DType::i16;
  else if constexpr (std::is_unsigned_v<T> && sizeof(T) > 1)
    return sizeof(T) == 2 ? DType::u16 : sizeof(T) == 4 ? DType::u32 : DType::u64;
  else {
    static_assert(std::is_same_v<T, bool>, "no Tenon dtype has this element type");
    return DType::boolean;
  }
}

/// An integer type with values that a double would round.
template <class T>
concept WideInteger = std::is_integral_v<T> && sizeof(T) == 8;

/// The bytes in one element.
constexpr size_t size_of(DType dtype) {
  switch (dtype) {
    case DType::f64:
    case DType::i64:
    case DType::u64: return 8;
    case DType::f32:
    case DType::i32:
    case DType::u32: return 4;
    case DType::bf16:
    case DType::f16:
    case DType::i16:
    case DType::u16: return 2;
    default: return 1;
  }
}

/// Whether the dtype is f32, f64, bf16 or f16.
constexpr bool is_floating(DType dtype) { return dtype <= DType::f16; }

/// The dtype's name, such as "f32" or "bool".
TENON_API std::string_view to_string(DType dtype);

/// The dtype with this name.
TENON_API DType parse_dtype(std::string_view name);

}  // namespace tenon
