#pragma once

#include <algorithm>
#include <array>
#include <span>

#include "tenon/dims.hpp"

namespace tenon {

/// Walks up to four strided arrays of one shape together, in the memory order of the first, as runs
/// that are as long as all their strides allow.
class StridedLoop {
 public:
  static constexpr size_t max_operands = 4;
  /// One number of elements per operand.
  using Offsets = std::array<int64_t, max_operands>;

  StridedLoop(const Shape& shape, std::span<const Dims> strides);
  StridedLoop(const Shape& shape, std::initializer_list<Dims> strides)
      : StridedLoop(shape, std::span(strides.begin(), strides.size())) {}

  /// The number of elements.
  int64_t size() const { return size_; }
  /// The merged axes, at least one, from fastest to slowest.
  size_t rank() const { return rank_; }
  int64_t extent(size_t axis) const { return extents_[axis]; }
  /// The operands' strides along a merged axis; axis 0 is the one that runs follow.
  const Offsets& steps(size_t axis = 0) const { return steps_[axis]; }

  /// The operands' offsets at one element of the walk.
  Offsets offsets_at(int64_t position) const {
    std::array<int64_t, max_rank> index{};
    return seek(position, index);
  }
  /// The same walk without one or two of its merged axes.
  StridedLoop without_axes(size_t first, size_t second) const;

  /// Calls `visit(offsets, count)` for the runs that cover elements [begin, end) of the walk.
  template <class Visit>
  void for_runs(int64_t begin, int64_t end, const Visit& visit) const {
    if (begin >= end) return;
    std::array<int64_t, max_rank> index{};
    Offsets offsets = seek(begin, index);
    while (true) {
      const int64_t count = std::min(extents_[0] - index[0], end - begin);
      visit(static_cast<const Offsets&>(offsets), count);
      begin += count;
      if (begin == end) return;
      for (size_t axis = 0;; ++axis) {
        const bool wraps = axis == 0 || index[axis] + 1 == extents_[axis];
        const int64_t move = wraps ? -index[axis] : 1;
        index[axis] += move;
        for (size_t i = 0; i < max_operands; ++i) offsets[i] += move * steps_[axis][i];
        if (!wraps) break;
      }
    }
  }

 private:
  Offsets seek(int64_t position, std::array<int64_t, max_rank>& index) const;

  std::array<int64_t, max_rank> extents_{};
  std::array<Offsets, max_rank> steps_{};
  size_t rank_ = 0;
  int64_t size_;
};

}  // namespace tenon
