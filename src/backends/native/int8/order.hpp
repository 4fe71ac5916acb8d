#pragma once

#include <cstdint>

// Without VNNI, x86's quick multiplication of bytes adds each pair of products in 16 bits, and
// saturates. Whether that can happen depends on the weights alone, and for most it cannot. So the
// quads of a panel are sorted by how many products a 16-bit lane holds, whatever x is.

namespace tenon::native {

/// The kinds of step, from the quickest.
enum class Step : uint8_t {
  two_quads,  ///< A quad and the next one share their lanes.
  one_quad,
  rotated_once,  ///< The terms fit if they pair up otherwise. Their weights are stored so.
  rotated_twice,
  widened,  ///< No pairing is sure to fit.
};

inline constexpr int64_t step_kinds = 5;

/// Gives the first of four bytes another partner. Three turns restore them.
constexpr uint32_t rotated(uint32_t bytes) {
  return (bytes & 0xFFU) | (bytes >> 8 & 0xFFFF00U) | (bytes << 16 & 0xFF000000U);
}

/// Writes the order of one segment, whose weights are [quads, width]. It takes `step_kinds +
/// quads` places: for each kind the number of its steps, and then the quad at which each starts.
void write_order(uint32_t* weights, int64_t quads, int64_t width, int32_t* order);

}  // namespace tenon::native
