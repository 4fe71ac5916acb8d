#include "ops/selection.hpp"

#include "ops/checks.hpp"

namespace tenon {
namespace {

/// Picks that index `count` axes of x from `first` on, and take the later axes whole.
Selection selection_by(const Shape& x, size_t first, size_t count, const Shape& picks) {
  return {.block = x.product(),
          .slice = x.slice(first + count).product(),
          .picks = picks,
          .pick_strides = Dims::filled(picks.size(), 0),
          .first_axis = first,
          .sizes = x.slice(first, first + count),
          .strides = row_major_strides(x).slice(first, first + count)};
}

}  // namespace

void fail_index(int64_t index, int64_t size, size_t axis) {
  fail("index ", index, " is out of range for axis ", axis, ", which has size ", size);
}

Selection Selection::of_slices(const Shape& x, const Shape& indices, int64_t axis) {
  const size_t along = normalize_axis(axis, x.size());
  Selection selection = selection_by(x, along, 1, indices);
  selection.result = x.slice(0, along).joined(indices).joined(x.slice(along + 1));
  selection.outer = x.slice(0, along).product();
  selection.block = x.slice(along).product();
  return selection;
}

Selection Selection::of_elements(const Shape& x, const Shape& indices, int64_t axis) {
  const size_t along = normalize_axis(axis, x.size());
  require(indices.size() == x.size(), "indices ", indices, " must have the rank of x ", x);
  for (size_t other = 0; other < x.size(); ++other) {
    require(other == along || indices[other] <= x[other], "indices ", indices,
            " are longer than x ", x, " along axis ", other);
  }
  Selection selection = selection_by(x, along, 1, indices);
  selection.result = indices;
  selection.slice = 1;
  selection.pick_strides = row_major_strides(x);
  selection.pick_strides[along] = 0;
  return selection;
}

Selection Selection::of_tuples(const Shape& x, const Shape& indices, int64_t batch_axes) {
  const auto batch = static_cast<size_t>(batch_axes);
  require(!indices.empty(), "indices must have at least one axis");
  require(
      batch < indices.size() && batch <= x.size() && indices.slice(0, batch) == x.slice(0, batch),
      "x ", x, " and indices ", indices, " do not share ", batch_axes, " batch axes");
  const auto count = static_cast<size_t>(indices.back());
  require(count <= x.size() - batch, "each row of indices ", indices, " names ", count,
          " axes, but x ", x, " has ", x.size() - batch, " to index");
  Selection selection = selection_by(x, batch, count, indices.slice(0, indices.size() - 1));
  selection.result = selection.picks.joined(x.slice(batch + count));
  const Dims x_strides = row_major_strides(x);
  for (size_t axis = 0; axis < batch; ++axis) selection.pick_strides[axis] = x_strides[axis];
  return selection;
}

std::vector<int64_t> Selection::positions(const Values& indices) const {
  std::vector<int64_t> found;
  for (int64_t repeat = 0; repeat < outer; ++repeat) {
    int64_t next = 0;
    for_each_index(picks, [&](const Dims& pick, int64_t /*position*/) {
      int64_t start = repeat * block + offset_of(pick, pick_strides);
      for (size_t i = 0; i < sizes.size(); ++i) {
        start += normalize_index(indices.integer(next++), sizes[i], first_axis + i) * strides[i];
      }
      for (int64_t i = 0; i < slice; ++i) found.push_back(start + i);
    });
  }
  return found;
}

}  // namespace tenon
