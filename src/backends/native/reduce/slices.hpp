#pragma once

#include "backends/native/reduce/folds.hpp"
#include "core/copy.hpp"
#include "core/parallel.hpp"
#include "core/strided_loop.hpp"

namespace tenon::native {

/// The most results that one thread works on at once.
inline constexpr int64_t slices_per_tile = 1024;

/// One number of any dtype for each result of a tile, with the room that a Fold needs.
struct PerSlice {
  template <class T>
  T* as() {
    return reinterpret_cast<T*>(bytes);
  }

  alignas(64) std::byte bytes[(slices_per_tile + 64) * sizeof(double)];
};

/// The elements behind neighbouring results of a reduction, brought to a Fold as consecutive rows
/// of its dtype. A row runs *along* one slice, or *across* the slices with one element of each.
class Slices {
 public:
  /// Operand 1 of `within` walks one slice. The next slice starts `spacing` elements further. The
  /// elements are cast from `stored` to `read`.
  Slices(DType stored, DType read, const StridedLoop& within, int64_t spacing, bool across);

  bool is_across() const { return across_; }
  /// The elements of one.
  int64_t size() const { return within_.size(); }

  /// Joins the given part of `count` slices from `x` on to their totals. `merge` is the Fold that
  /// joins such totals to each other.
  void join(const Fold& fold, const Fold& merge, const void* x, int64_t count, Share part,
            const void* shifts, void* totals) const;
  /// Writes where in each slice its extreme lies.
  void find(const Fold& fold, const void* x, int64_t count, const void* extremes, bool last,
            int64_t* positions) const;

 private:
  /// Is given the number of the slice in the first row, or 0 across.
  using Visit = FunctionRef<void(const Fold::Rows&, int64_t first_slice)>;

  void for_rows(const void* x, int64_t count, Share part, Visit visit) const;
  void stage(Fold::Rows rows, int64_t element_step, Visit visit) const;

  DType stored_;
  DType read_;
  Converter convert_;
  StridedLoop within_;
  int64_t spacing_;
  bool across_;
};

}  // namespace tenon::native
