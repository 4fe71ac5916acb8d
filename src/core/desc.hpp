#pragma once

#include <span>
#include <string>
#include <vector>

#include "tenon/dtype.hpp"
#include "tenon/layout.hpp"

namespace tenon {

/// All that is known of an array but its elements.
///
/// The stride of an axis of size 1 means nothing: compare layouts with `has_layout`.
struct Desc {
  /// An optional input that was left out.
  Desc() = default;
  /// A row-major array; throws if the shape is invalid.
  Desc(const Shape& sizes, DType type);
  Desc(const Shape& sizes, DType type, const Layout& places)
      : shape(sizes), layout(places), dtype(type), present(true) {}

  explicit operator bool() const { return present; }
  size_t rank() const { return shape.size(); }
  int64_t size() const { return shape.product(); }

  /// The elements from the first to the last, with any gaps and block padding.
  int64_t span() const;
  size_t span_bytes() const { return span() * size_of(dtype); }

  bool has_layout(const Layout& other) const;
  bool is_row_major() const { return has_layout(Layout::row_major(shape)); }
  bool is_channels_last() const { return has_layout(Layout::channels_last(shape)); }
  /// Whether the elements fill their span, in some order of the axes, without blocks.
  bool is_dense() const;
  /// Whether the last block has lanes that hold no element. Such lanes are always zero.
  bool is_padded() const;
  /// Whether two indices may lead to one element, as in a broadcast.
  bool overlaps_itself() const;

  /// The axes from slowest to fastest; those of size 1 or stride 0 keep their place.
  Dims axis_order() const;
  /// This layout if it is dense, else the dense one with the same order of axes.
  Layout dense_layout() const { return Layout::ordered(shape, axis_order()); }

  Desc with(const Layout& other) const { return {shape, dtype, other}; }
  Desc with(DType other) const { return {shape, other, layout}; }

  /// Same presence, shape and dtype, and `has_layout`.
  bool operator==(const Desc& other) const;

  Shape shape;
  Layout layout;
  DType dtype = DType::f32;
  bool present = false;
};

using Descs = std::vector<Desc>;
using DescSpan = std::span<const Desc>;

/// As in "f32[1, 64, 56, 56]", followed by the layout unless it is row-major.
std::string to_string(const Desc& desc);

/// Throws unless `layout` gives each element of `shape` a place of its own.
void validate_layout(const Layout& layout, const Shape& shape);

}  // namespace tenon
