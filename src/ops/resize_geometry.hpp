#pragma once

#include <vector>

#include "tenon/ops/resize.hpp"

namespace tenon {

/// Resampling along one axis as a sparse matrix, with one row of taps per output position.
struct ResizeTable {
  struct Tap {
    int64_t index;
    double weight;
  };

  int64_t outputs() const { return static_cast<int64_t>(starts.size()) - 1; }
  /// The table of the backward pass.
  ResizeTable transposed() const;
  bool is_identity() const;
  /// The most taps in a row.
  int64_t width() const;

  size_t axis = 0;
  int64_t inputs = 0;
  /// Row i is taps [starts[i], starts[i + 1]), none of weight 0. An empty row gives the fill.
  std::vector<int64_t> starts = {0};
  std::vector<Tap> taps;
};

/// The checked sizes of a resize.
struct ResizeGeometry {
  /// Throws unless x fits the options.
  ResizeGeometry(const Shape& x, const ResizeOptions& options);

  /// One table for each axis that changes, for the forward or the backward pass.
  std::vector<ResizeTable> tables(const ResizeOptions& options, bool backward) const;

  Shape input;
  Shape output;
  Dims axes;
};

}  // namespace tenon
