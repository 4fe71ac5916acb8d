#pragma once

#include "runtime/dispatch/kernel.hpp"

namespace tenon::native {

/// What the bytes of an array stand for. Kernels read i8 as u8, by flipping the top bit.
struct Grid {
  Grid() = default;
  Grid(float step, const uint8_t* zero_point, DType dtype)
      : scale(step),
        flip(dtype == DType::i8 ? 0x80 : 0),
        zero(static_cast<uint8_t>((zero_point != nullptr ? *zero_point : 0) ^ flip)) {}
  /// From the scale at input `index` and the zero point after it; either may be absent.
  Grid(const Buffers& buffers, size_t index, DType dtype)
      : Grid(buffers.in(index) != nullptr ? *buffers.in(index) : 1, buffers.in<uint8_t>(index + 1),
             dtype) {}

  float scale = 1;
  uint8_t flip = 0;
  uint8_t zero = 0;  ///< After the flip.
};

}  // namespace tenon::native
