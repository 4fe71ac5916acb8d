#pragma once

#include <string>

#include "tenon/dims.hpp"

namespace tenon {

/// Where an array's elements lie in memory. Shape and values never depend on it.
///
/// Index `i` along an axis adds `i * stride` elements to an address. Along `block_axis` it adds
/// `i / block_size * stride + i % block_size`, which describes formats such as nChw16c.
struct TENON_API Layout {
  Dims strides;
  int block_axis = -1;  ///< -1 for none.
  int block_size = 1;

  /// The last axis varies fastest.
  static Layout row_major(const Shape& shape);
  /// Axis 1 varies fastest, as in NHWC. Below rank 3 this is row-major.
  static Layout channels_last(const Shape& shape);
  /// Dense, with the axes in `order` from slowest to fastest.
  static Layout ordered(const Shape& shape, const Dims& order);
  /// Row-major over blocks of `size` along `axis`, the last block padded with zeros.
  static Layout blocked(const Shape& shape, int size, int axis = 1);

  bool is_blocked() const { return block_axis >= 0; }
  bool operator==(const Layout&) const = default;
};

/// Names the layout of an array of this shape: "row-major", "channels-last", or its strides.
TENON_API std::string to_string(const Layout& layout, const Shape& shape);

}  // namespace tenon
