#include "tenon/ops/shaping.hpp"

#include <algorithm>

#include "functions/helpers.hpp"
#include "tenon/compile.hpp"
#include "tenon/indexing.hpp"
#include "tenon/ops/binary.hpp"
#include "tenon/ops/concat.hpp"
#include "tenon/ops/indexing.hpp"

namespace tenon {
namespace {

NDArray rolled(const NDArray& x, int64_t shift, int64_t axis) {
  const sized::Size size = sized::size(x, axis);
  const sized::Size cut = size == 0 ? 0 : (size - shift % size) % size;
  return concat({sized::slice(x, axis, cut, size), sized::slice(x, axis, 0, cut)}, axis);
}

/// Each position along an axis, as often as it is to stand in the result.
NDArray repeated_positions(const NDArray& repeats, int64_t size) {
  require(repeats.rank() <= 1 && (repeats.size() == 1 || repeats.size() == size), "repeats ",
          repeats.shape(), " must have one count, or ", size);
  const std::vector<int64_t> counts =
      as_indices(repeats, "repeats").astype(DType::i64).to_vector<int64_t>();
  const auto count_at = [&](int64_t position) { return counts[counts.size() == 1 ? 0 : position]; };
  int64_t total = 0;
  for (const int64_t count : counts) require(count >= 0, "a count cannot be ", count);
  for (int64_t position = 0; position < size; ++position)
    total = checked_add(total, count_at(position));
  NDArray positions = empty({total}, DType::i64);
  auto* next = positions.mutable_data<int64_t>();
  for (int64_t position = 0; position < size; ++position)
    next = std::fill_n(next, count_at(position), position);
  positions.freeze();
  return positions;
}

NDArray evenly_repeated(const NDArray& x, int64_t count, size_t axis) {
  require(count >= 0, "a count cannot be ", count);
  const NDArray spread = unsqueeze(x, {static_cast<int64_t>(axis) + 1});
  sized::Sizes shape = sized::shape(spread);
  shape[axis + 1] = count;
  return flatten(sized::broadcast_to(spread, shape).copy(), static_cast<int64_t>(axis),
                 static_cast<int64_t>(axis) + 1);
}

}  // namespace

NDArray moveaxis(const NDArray& x, const Dims& source, const Dims& destination) {
  return under_name("moveaxis", [&] {
    require(source.size() == destination.size(), "source ", source, " and destination ",
            destination, " must be of one length");
    const Dims from = normalize_axes(source, x.rank());
    const Dims to = normalize_axes(destination, x.rank());
    return transpose(
        x, permuted(from.joined(other_axes(x, from)), inverse_order(to.joined(other_axes(x, to)))));
  });
}

Arrays unstack(const NDArray& x, int64_t axis) {
  return under_name("unstack", [&] {
    Arrays parts;
    for (int64_t position = 0, size = x.size(axis); position < size; ++position)
      parts.push_back(select(x, axis, position));
    return parts;
  });
}

NDArray roll(const NDArray& x, const Dims& shifts, const Dims& axes) {
  return under_name("roll", [&] {
    require(shifts.size() == 1 || (shifts.size() == axes.size() && !axes.empty()), "shifts ",
            shifts, " must have one value, or one for each of the axes ", axes);
    if (axes.empty()) return sized::reshape(rolled(as_vector(x), shifts[0], 0), sized::shape(x));
    NDArray y = x;
    for (size_t i = 0; i < axes.size(); ++i)
      y = rolled(y, shifts[shifts.size() == 1 ? 0 : i], axes[i]);
    return y;
  });
}

NDArray repeat(const NDArray& x, const NDArray& repeats, std::optional<int64_t> axis) {
  return under_name("repeat", [&] {
    const NDArray source = axis ? x : as_vector(x);
    if (repeats.rank() == 0 && source.rank() < max_rank)
      return evenly_repeated(source, as_indices(repeats, "repeats").item<int64_t>(),
                             normalize_axis(axis.value_or(0), source.rank()));
    return gather(source, repeated_positions(repeats, source.size(axis.value_or(0))),
                  axis.value_or(0));
  });
}

NDArray diagonal(const NDArray& x, const DiagonalOptions& options) {
  return under_name("diagonal", [&] {
    const Dims axes = normalize_axes({options.axis1, options.axis2}, x.rank());
    const int64_t rows = x.size(axes[0]);
    const int64_t columns = x.size(axes[1]);
    const int64_t offset = std::clamp(options.offset, -rows, columns);
    const int64_t first = offset >= 0 ? offset : -offset * columns;
    const int64_t count =
        offset >= 0 ? std::min(rows, columns - offset) : std::min(rows + offset, columns);
    const NDArray lines = flatten(transpose(x, other_axes(x, axes).joined(axes)), -2);
    return slice(lines, -1, first, first + count * (columns + 1), columns + 1);
  });
}

NDArray diag_embed(const NDArray& x, int64_t offset) {
  return under_name("diag_embed", [&] {
    const int64_t count = x.size(-1);
    const int64_t size = checked_add(count, checked_multiply(offset, offset < 0 ? -1 : 1));
    const int64_t area = checked_multiply(size, size);
    const sized::Sizes batch = sized::part_of(sized::shape(x), 0, x.rank() - 1);
    const int64_t first = offset < 0 ? -offset * size : offset;
    NDArray lines = sized::broadcast_to(zeros({}, x.dtype()), sized::joined(batch, {area})).copy();
    if (is_traced(x)) {  // A trace cannot write to an array that it holds as a constant.
      const NDArray places = sized::arange(count) * (size + 1) + first;
      lines = scatter_elements(lines, sized::broadcast_to(places, sized::shape(x)), x, {-1});
    } else {
      lines.set({indexing::ellipsis, indexing::Range{first, first + count * (size + 1), size + 1}},
                x);
    }
    return sized::reshape(lines, sized::joined(batch, {size, size}));
  });
}

}  // namespace tenon
