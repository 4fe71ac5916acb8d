#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <limits>

#include "tenon/dtype.hpp"

namespace tenon {

inline constexpr size_t dtype_count = static_cast<size_t>(DType::u64) + 1;

/// Holds the values of every integer dtype.
using AnyInteger = __int128_t;

inline float bf16_to_float(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

inline uint16_t float_to_bf16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t rounded = bits + 0x7FFF + ((bits >> 16) & 1);
  return (value != value ? bits | 0x400000 : rounded) >> 16;
}

inline float f16_to_float(uint16_t bits) {
  const uint32_t magnitude = bits & 0x7FFFU;
  const uint32_t exponent_shift = magnitude >= 0x7C00 ? 255 - 31 : 127 - 15;
  const uint32_t size = magnitude < 0x400
                            ? std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F)
                            : (magnitude << 13) + (exponent_shift << 23);
  return std::bit_cast<float>(size | (bits & 0x8000U) << 16);
}

inline uint16_t float_to_f16(float value) {
  const uint32_t sign = std::bit_cast<uint32_t>(value) >> 16 & 0x8000;
  const uint32_t magnitude = std::bit_cast<uint32_t>(value) & 0x7FFFFFFF;
  const auto size = std::bit_cast<float>(magnitude);
  if (!(size < 65520.0F)) return sign | (size == size ? 0x7C00 : 0x7E00);
  // The last place of 0.5 is that of a denormal, so the addition rounds to one.
  if (size < 0x1p-14F) return sign | (std::bit_cast<uint32_t>(size + 0.5F) & 0x7FF);
  const uint32_t rebiased = magnitude - ((127U - 15U) << 23);
  return sign | (rebiased + 0xFFF + (rebiased >> 13 & 1)) >> 13;
}

/// Casts an element as NDArray::astype does.
template <class To, class From>
To convert(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (std::is_same_v<From, BFloat16>) {
    return convert<To>(bf16_to_float(value.bits));
  } else if constexpr (std::is_same_v<From, Float16>) {
    return convert<To>(f16_to_float(value.bits));
  } else if constexpr (std::is_same_v<To, BFloat16>) {
    return std::bit_cast<BFloat16>(float_to_bf16(static_cast<float>(value)));
  } else if constexpr (std::is_same_v<To, Float16>) {
    return std::bit_cast<Float16>(float_to_f16(static_cast<float>(value)));
  } else if constexpr (std::is_same_v<To, bool>) {
    return value != 0;
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From> &&
                       sizeof(To) <= 8) {
    using Limits = std::numeric_limits<To>;
    if (value >= static_cast<From>(Limits::max())) return Limits::max();
    if (value <= static_cast<From>(Limits::min())) return Limits::min();
    return value == value ? static_cast<To>(value) : 0;
  } else {
    return static_cast<To>(value);
  }
}

/// Calls `visit.operator()<T>()` with the element type of `dtype`.
template <class Visit>
decltype(auto) with_element_type(DType dtype, const Visit& visit) {
  switch (dtype) {
    case DType::f32: return visit.template operator()<float>();
    case DType::f64: return visit.template operator()<double>();
    case DType::bf16: return visit.template operator()<BFloat16>();
    case DType::f16: return visit.template operator()<Float16>();
    case DType::i8: return visit.template operator()<int8_t>();
    case DType::u8: return visit.template operator()<uint8_t>();
    case DType::i32: return visit.template operator()<int32_t>();
    case DType::i64: return visit.template operator()<int64_t>();
    case DType::i16: return visit.template operator()<int16_t>();
    case DType::u16: return visit.template operator()<uint16_t>();
    case DType::u32: return visit.template operator()<uint32_t>();
    case DType::u64: return visit.template operator()<uint64_t>();
    default: return visit.template operator()<bool>();
  }
}

/// Calls `visit.operator()<T>()` with the unsigned integer as wide as `dtype`, to move elements.
template <class Visit>
decltype(auto) with_element_bits(DType dtype, const Visit& visit) {
  switch (size_of(dtype)) {
    case 8: return visit.template operator()<uint64_t>();
    case 4: return visit.template operator()<uint32_t>();
    case 2: return visit.template operator()<uint16_t>();
    default: return visit.template operator()<uint8_t>();
  }
}

/// Calls `visit.operator()<T>()` with double for f64, and with float for any other dtype.
template <class Visit>
decltype(auto) with_real_type(DType dtype, const Visit& visit) {
  return dtype == DType::f64 ? visit.template operator()<double>()
                             : visit.template operator()<float>();
}

inline const void* advanced(const void* data, int64_t elements, DType dtype) {
  return static_cast<const std::byte*>(data) + elements * static_cast<int64_t>(size_of(dtype));
}
inline void* advanced(void* data, int64_t elements, DType dtype) {
  return static_cast<std::byte*>(data) + elements * static_cast<int64_t>(size_of(dtype));
}

/// Whether the integer changes on its way through a double.
inline bool rounds_in_double(int64_t value) {
  return static_cast<AnyInteger>(static_cast<double>(value)) != value;
}

/// Whether the dtype is bf16 or f16.
constexpr bool is_half(DType dtype) { return dtype == DType::bf16 || dtype == DType::f16; }

/// Whether the dtype has values that a double would round.
constexpr bool is_wide_integer(DType dtype) { return dtype == DType::i64 || dtype == DType::u64; }

/// The dtype whose loops compute for this one. Few arrays are i16, u16 or u32, so to keep the build
/// short these borrow the loops of a signed dtype that holds them.
constexpr DType loop_dtype(DType dtype) {
  if (dtype == DType::i16 || dtype == DType::u16) return DType::i32;
  return dtype == DType::u32 ? DType::i64 : dtype;
}

/// The distance from 1 to the next number of a floating dtype; 0 for the others.
double epsilon_of(DType dtype);

}  // namespace tenon
