#pragma once

#include <concepts>
#include <optional>
#include <variant>

#include "tenon/ndarray.hpp"
#include "tenon/sized.hpp"

// What stands between the brackets of an array. The rules are NumPy's:
//
//   x[1]   x[{Range{1, 5}, -1}]   x[{ellipsis, Range{.step = -1}}]   x[x > 0]   x[{rows, columns}]

namespace tenon::indexing {

/// As Python's `start:stop:step`. `Range{}` takes a whole axis.
struct Range {
  std::optional<sized::Size> start = {};
  std::optional<sized::Size> stop = {};
  int64_t step = 1;
};

/// Stands for all the axes that the other indices leave.
inline constexpr struct Ellipsis {
} ellipsis;

/// Adds an axis of size 1.
inline constexpr struct NewAxis {
} new_axis;

/// One index: a position, a Range, an array of positions or of bool, `ellipsis` or `new_axis`.
struct Index {
  /// An unsigned one that has wrapped stays out of range.
  template <detail::Integer Position>
  Index(Position position)
      : value(position > 0 && static_cast<int64_t>(position) < 0 ? INT64_MAX
                                                                 : static_cast<int64_t>(position)) {
  }
  Index(Range range) : value(std::move(range)) {}
  Index(NDArray array) : value(std::move(array)) {}
  Index(Ellipsis mark) : value(mark) {}
  Index(NewAxis mark) : value(mark) {}

  std::variant<int64_t, Range, NDArray, Ellipsis, NewAxis> value;
};

/// One index, or a braced list of them.
struct Indices {
  template <std::convertible_to<Index> One>
  Indices(One one) : list{Index(std::move(one))} {}
  Indices(std::initializer_list<Index> all) : list(all) {}
  explicit Indices(std::vector<Index> all) : list(std::move(all)) {}

  std::vector<Index> list;
};

}  // namespace tenon::indexing
