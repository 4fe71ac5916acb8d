#pragma once

#include "tenon/ndarray.hpp"

namespace tenon {

/// What lies beyond the ends of `a b c`.
enum class PadMode : uint8_t {
  constant,  ///< `v v | a b c | v v`
  reflect,   ///< `c b | a b c | b a`
  edge,      ///< `a a | a b c | c c`
  wrap,      ///< `b c | a b c | a b`
};

/// Each list has one value per axis, in the order of the axes. A shorter list is for the last axes.
struct PadOptions {
  Dims padding = {};      ///< Elements added on both sides; a negative amount removes them.
  Dims padding_end = {};  ///< Overrides `padding` on the far side.
  PadMode mode = PadMode::constant;
  double value = 0;  ///< For `constant`.
};

/// Lengthens or crops the axes of x, keeping its layout. Cropping comes first, so the other modes
/// repeat only what remains.
TENON_API NDArray pad(const NDArray& x, const PadOptions& options, const Output& out = {});

}  // namespace tenon
