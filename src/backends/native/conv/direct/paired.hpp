#pragma once

#include <vector>

#include "backends/native/conv/direct/routines.hpp"
#include "core/function_ref.hpp"
#include "core/parallel.hpp"
#include "ops/epilogue.hpp"

// Winograd's inner product, for CPUs whose adders work beside their multipliers. It trades
// multiplications for additions:
//
//   x0 w0 + x1 w1 = (x0 + w1)(x1 + w0) - x0 x1 - w0 w1
//
// The last two terms are summed once for each row and once for each filter. Two thirds of the terms
// are paired in this way, which keeps both kinds of unit full and takes two thirds of the time.
//
// Sums of x and w only make sense at one size. So each row and each filter is scaled by a power of
// two, such that the sum of its own products is about 1. Every other pair takes differences, so
// that these sums do not grow steadily where x is positive.
//
// A result's error is thus a few roundings of 1. Results that are too small for that, or are not
// finite, are computed again in the plain way. So are those of which users expect more than a
// trained layer gives. No row has a say in another's.

namespace tenon::native::direct {

/// How a piece of the terms is laid out. Term k is paired with term k + third.
struct PairedPiece {
  int64_t third() const { return terms / 6 * 2; }
  /// Of one staged row: the thirds in whole lines.
  int64_t row_floats() const { return 3 * ((third() + line - 1) / line * line); }

  static constexpr int64_t line = 16;
  /// What a staged tile has before its rows.
  static constexpr int64_t head_floats = 6 * line;

  int64_t first;
  int64_t terms;
};

/// One tile of staged rows times one piece of a panel.
struct PairedTile {
  PairedPiece piece;
  int64_t rows;
  const float* x;  ///< Null if all of it lies in the padding.
  const float* weight;
  int64_t weight_stride;
  const float* starts;           ///< Of each filter's sum.
  const float* gains;            ///< What undoes each filter's scaling.
  const Activation* activation;  ///< Null unless one follows that bounds cannot express.
  bool shares_broadcasts;        ///< Which loop to take. Both give the same bits.
};

struct PairedRoutines {
  /// Each sum takes three loads of x for two cycles, and each vector of weights two more. With
  /// fewer than 8 rows that is more than the core can load.
  static constexpr int64_t most_rows = 12;
  /// Shared broadcasts need registers of their own, and both vectors of weights at once.
  static constexpr int64_t most_sharing_rows = 10;

  /// Scales one piece of one vector of packed filters where it lies.
  void (*scale_filters)(const PairedPiece& piece, float* weight, int64_t stride, float* starts,
                        float* gains);
  /// Scales one piece of each of a tile's rows into `to`.
  void (*stage)(const PairedPiece& piece, const float* const* x, int64_t rows, float* to);
  /// Takes only the filters, the epilogue and what to fetch from `job`, and moves it on.
  void (*multiply)(const PairedTile& tile, Tiles& job);
};

/// Null unless the CPU has AVX-512. With half the registers, pairs gain too little.
const PairedRoutines* paired_routines();

/// A product of rows and filters, by pairs of terms.
class Paired {
 public:
  /// Gives a piece of a row: where it lies, or copied into `room`. Null stands for padding alone.
  using Rows = FunctionRef<const float*(int64_t row, const PairedPiece& piece, float* room)>;

  /// A piece has at most `most_terms`, and holds whole taps or a part of one.
  Paired(int64_t taps, int64_t channels, int64_t vectors, int64_t most_terms);

  /// Of the starts and gains, which follow the packed filters.
  size_t table_bytes() const;
  /// Turns a plainly packed panel into this form.
  void scale_panel(Share vectors, float* packed) const;
  /// With these, the plain loops can use the scaled filters too.
  const float* gains(const float* packed, int64_t piece) const;

  size_t staged_bytes(int64_t rows) const;
  /// Meanwhile it fetches the first piece of the panel `upcoming`.
  void stage(Rows source, int64_t rows, std::byte* staged, Upcoming upcoming) const;
  /// `job` describes the whole panel. While it works, it fetches the next piece, and with the last
  /// as much of `upcoming`.
  void multiply(const float* packed, Share vectors, const std::byte* staged, int64_t rows,
                const Tiles& job, const Activation& activation, Upcoming upcoming) const;

 private:
  int64_t table_offset(int64_t piece) const { return (terms_ + 2 * piece) * filters_; }
  int tiles_in(int64_t rows) const;
  int64_t flag_bytes(int64_t rows) const;
  int64_t tile_floats(int64_t rows) const;

  const PairedRoutines* routines_ = paired_routines();
  bool shares_broadcasts_;
  int64_t terms_;
  int64_t filters_;  ///< In whole vectors.
  std::vector<PairedPiece> pieces_;
  int64_t row_floats_ = 0;
};

}  // namespace tenon::native::direct
