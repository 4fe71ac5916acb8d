#pragma once

#include "ops/blocks.hpp"
#include "runtime/dispatch/kernel.hpp"

namespace tenon::native {

/// The terms whose scales are decoded together, which are a whole number of blocks in any format.
inline constexpr int64_t slice_terms = 256;
inline constexpr int64_t slice_units = slice_terms / unit_terms;

/// The panels that one task takes. One row of x reads them side by side.
constexpr int panels_in_bundle(int64_t lanes) { return lanes == 16 ? 2 : 4; }

/// A weight in blocks as the kernels read it, at the size at which it was stored.
///
/// A panel is one vector of the weight's rows, each in a lane of its own. For each block it has a
/// header, with a vector for each field of BlockFields that the format has, and then `bits` words
/// for each unit of 32 terms. A byte of word w holds the low nibbles of one term of quad 2 w and
/// one of quad 2 w + 1; the words after the fourth hold the higher bits. With 8 bits, a word is a
/// quad. A dense panel has a vector for each term.
///
/// Scales and zero points that are kept apart become [panels, blocks, lanes] of their own.
struct BlockPanels {
  BlockPanels(const BlockGeometry& weight, int64_t lane_count);

  int64_t bundles() const { return panels / panels_in_bundle(lanes); }
  int64_t unit_bytes() const { return geometry.traits->bits * lanes * 4; }
  /// From a unit's codes to those of the next in its slice.
  int64_t unit_stride() const { return block_units == 1 ? block_bytes : unit_bytes(); }
  int64_t slice_bytes() const { return slice_units / block_units * block_bytes; }

  /// Has the kernel take these of its inputs packed. The zero points follow the scales.
  void ask_for(Kernel& kernel, size_t weight, size_t scales) const;

  BlockGeometry geometry;
  int64_t lanes;
  int64_t panels;  ///< Whole bundles, filled up with zeros.
  int64_t units;
  int group;  ///< The terms that share a scale, as far as they are in one unit.
  int64_t block_units = 1;
  int64_t header_bytes = 0;
  int64_t block_bytes = 0;
  int64_t panel_bytes;
};

/// Has the kernel take the scales and the zero points, which follow them, in f32 unless they are
/// u8.
void widen_scales(Kernel& kernel, size_t scales);

}  // namespace tenon::native
