#pragma once

#include <bit>
#include <cmath>
#include <span>

#include "core/elements.hpp"

namespace tenon::native {

/// An integer that sorts as the value does, with NaN last and both zeros equal.
template <class T>
int64_t key_of(T value) {
  if constexpr (std::is_same_v<T, uint64_t>) {
    return static_cast<int64_t>(value) ^ INT64_MIN;
  } else if constexpr (std::is_integral_v<T>) {
    return value;
  } else {
    using Bits = std::conditional_t<sizeof(T) == 8, int64_t,
                                    std::conditional_t<sizeof(T) == 4, int32_t, int16_t>>;
    const auto bits = std::bit_cast<Bits>(value);
    const int64_t size = bits & std::numeric_limits<Bits>::max();
    const int64_t sign = int64_t{bits} >> 63;
    return size > std::bit_cast<Bits>(convert<T>(HUGE_VALF)) ? INT64_MAX : (size ^ sign) - sign;
  }
}

/// Writes the positions of `keys` in the order of their values. Equal ones keep their order.
void order_by(std::span<const int64_t> keys, uint64_t* positions);

}  // namespace tenon::native
