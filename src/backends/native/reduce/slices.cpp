#include "backends/native/reduce/slices.hpp"

#include <algorithm>
#include <cstring>

#include "backends/native/simd/casts.hpp"
#include "core/elements.hpp"

namespace tenon::native {
namespace {

/// Rows with few columns and no gaps are taken several at a time as one row of about this width.
constexpr int64_t joined_width = 256;

/// Gives the rows that are left over.
Fold::Rows join_narrow_rows(const Fold& fold, const Fold& merge, Fold::Rows rows,
                            const void* shifts, void* totals) {
  const int64_t group = joined_width / rows.width;
  if (rows.step != rows.width || group < 8 || rows.count < 4 * group) return rows;
  const int64_t width = group * rows.width;
  alignas(64) double repeated[joined_width];
  alignas(64) double parts[joined_width + 64];
  const size_t shift_bytes = rows.width * size_of(fold.element);
  for (int64_t i = 0; shifts != nullptr && i < group; ++i)
    std::memcpy(advanced(repeated, i * rows.width, fold.element), shifts, shift_bytes);
  fold.start(parts, width);
  fold.across({rows.x, rows.count / group, width, width}, repeated, parts);
  merge.across({parts, group, rows.width, rows.width}, nullptr, totals);
  rows.x = advanced(rows.x, rows.count / group * width, fold.element);
  rows.count %= group;
  return rows;
}

}  // namespace

Slices::Slices(DType stored, DType read, const StridedLoop& within, int64_t spacing, bool across)
    : stored_(stored),
      read_(read),
      convert_(vector_converter(stored, read)),
      within_(within),
      spacing_(spacing),
      across_(across) {}

void Slices::stage(Fold::Rows rows, int64_t element_step, Visit visit) const {
  if (stored_ == read_ && (element_step == 1 || rows.width == 1)) return visit(rows, 0);
  alignas(64) std::byte tile[2 * slices_per_tile * sizeof(double)];
  const auto room = static_cast<int64_t>(sizeof(tile) / size_of(read_));
  const int64_t at_once = std::max<int64_t>(room / rows.width, 1);
  for (int64_t row = 0; row < rows.count; row += at_once) {
    const int64_t count = std::min(at_once, rows.count - row);
    for (int64_t column = 0; column < rows.width; column += room) {
      const int64_t width = std::min(room, rows.width - column);
      const void* const from = advanced(rows.x, row * rows.step + column * element_step, stored_);
      const int64_t joined = rows.step == width * element_step ? count : 1;
      for (int64_t i = 0; i < count; i += joined) {
        convert_(advanced(from, i * rows.step, stored_), element_step, joined * width,
                 advanced(tile, i * width, read_));
      }
      visit({tile, count, width, width, rows.position + (across_ ? row : column)},
            across_ ? 0 : row);
    }
  }
}

void Slices::for_rows(const void* x, int64_t count, Share part, Visit visit) const {
  const int64_t step = within_.steps()[1];
  int64_t position = part.begin;
  within_.for_runs(part.begin, part.end, [&](const StridedLoop::Offsets& at, int64_t length) {
    const void* const first = advanced(x, at[1], stored_);
    if (across_)
      stage({first, length, step, count, position}, spacing_, visit);
    else
      stage({first, count, spacing_, length, position}, step, visit);
    position += length;
  });
}

void Slices::join(const Fold& fold, const Fold& merge, const void* x, int64_t count, Share part,
                  const void* shifts, void* totals) const {
  for_rows(x, count, part, [&](const Fold::Rows& rows, int64_t first) {
    if (across_)
      return fold.across(join_narrow_rows(fold, merge, rows, shifts, totals), shifts, totals);
    fold.along(rows, shifts ? advanced(shifts, first, fold.element) : nullptr,
               advanced(totals, first, fold.total));
  });
}

void Slices::find(const Fold& fold, const void* x, int64_t count, const void* extremes, bool last,
                  int64_t* positions) const {
  std::fill_n(positions, count, -1);
  for_rows(x, count, {0, size()}, [&](const Fold::Rows& rows, int64_t first) {
    (across_ ? fold.find_across : fold.find_along)(rows, advanced(extremes, first, fold.element),
                                                   last, positions + first);
  });
}

}  // namespace tenon::native
