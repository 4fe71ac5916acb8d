#pragma once

// The vector loops of Winograd convolution. Everything above them is free of Highway.
//
// A *point* is one of the span x span places of a transformed tile, and a *panel* is two vectors of
// output channels. At each point, a convolution is a matrix product of tiles by channels.
// A pointer to void is to the caller's arrays, which hold f32 or bf16; all else is f32.

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>

#include "tenon/dtype.hpp"

namespace tenon::native::winograd {

inline constexpr int max_span = 9;
inline constexpr int max_panel = 32;
inline constexpr int max_taps = 5;
/// The widest kernel, before its stride is folded.
inline constexpr int max_kernel = 11;
inline constexpr int line_bytes = 64;

/// F(tile, taps) along both axes.
struct Variant {
  int tile = 4;
  int taps = 3;

  constexpr int span() const { return tile + taps - 1; }
  constexpr int points() const { return span() * span(); }
  bool operator==(const Variant&) const = default;
};

inline constexpr std::array<Variant, 8> variants{
    {{2, 3}, {4, 3}, {6, 3}, {7, 3}, {5, 4}, {6, 4}, {2, 5}, {4, 5}}};

/// Scales negative values by `slope`, then clamps. ReLU, leaky ReLU and clip are all of this form.
struct Ramp {
  float slope = 1;
  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();
};

/// Where transformed values go: one vector for each point and each vector of channels.
struct Spread {
  float* data;
  int64_t point_stride;
  int64_t vector_stride;
};

/// The filters from one input channel to `count` output channels. Further taps count as zero.
/// The taps of one filter lie within `max_kernel` squared consecutive elements.
struct FilterColumn {
  const void* data;
  int64_t out_stride, row_stride, column_stride;
  int count, rows, columns;
  /// How far from `data` the filters of a later call lie, which are fetched meanwhile.
  int64_t upcoming;
};

/// The part of an output tile that lies inside the image, for up to one panel of channels.
struct OutputTile {
  void* data;
  int64_t row_stride, pixel_stride;
  const void* addend;  // or null
  int64_t addend_row_stride, addend_pixel_stride;
  const float* bias;  // or null
  int64_t rows, columns, channels;
  Ramp ramp;
};

/// Sums of one panel, and the row-major filters [count][size] that they become.
struct FilterRows {
  const float* sums;
  /// For each element of a filter, where in `sums` its panel starts.
  const int64_t* sources;
  int64_t size;
  void* data;
  int64_t count;
};

/// result[rows][panel] = left[rows][depth] x right[depth][panel], and what to fetch meanwhile.
struct Product {
  const float* left;
  const float* right;
  float* result;
  int64_t depth;
  /// A later matrix, of which `upcoming_step` bytes are fetched for each step of depth.
  const float* upcoming = nullptr;
  int64_t upcoming_step = 0;
  /// Other memory, of which `extra_lines` cache lines are fetched for each vector of depth.
  const std::byte* extra = nullptr;
  int64_t extra_lines = 0;
  /// Whether the sums go on from what `result` holds.
  bool continues = false;
};

/// The transforms of one variant and dtype. Channels beyond the given count become zero.
struct Transforms {
  /// Transforms the span x span input pixels that `pixels` points to.
  void (*window)(const void* const* pixels, int64_t channels, const Spread& to);
  /// Transforms one panel of filters to [point][panel].
  void (*filters)(const FilterColumn& from, float* to, int64_t point_stride);
  /// Recovers a tile from [point][panel], adds the bias and the addend, and applies the ramp.
  void (*output)(const float* from, int64_t point_stride, const OutputTile& to);
  /// Transforms the tile x tile pixels of an output's gradient that `pixels` points to.
  void (*gradient)(const void* const* pixels, int64_t channels, const Spread& to);
  /// Recovers [taps][taps][panel] from [point][panel], and writes it or adds it to `to`.
  void (*filter_gradient)(const float* from, int64_t point_stride, float* to, bool add);
  /// Adds the tile x tile pixels that `pixels` points to onto `sums`.
  void (*bias_gradient)(const void* const* pixels, int64_t channels, float* sums);
  void (*write_filters)(const FilterRows& rows);
};

/// The loops for one instruction set.
struct Routines {
  int lanes;
  /// The most rows that one product keeps in registers.
  int max_rows;
  /// Multiplies with `left` laid out as [depth / lanes][rows][lanes].
  void (*multiply)(int rows, const Product& product);
  /// Multiplies with `left` laid out as [depth][left_stride], and fetches the next product's left
  /// matrix, which lies `ahead` floats further.
  void (*multiply_transposed)(int rows, int64_t left_stride, int64_t ahead, const Product& product);
  /// One entry for each of `variants`.
  std::array<Transforms, variants.size()> for_f32, for_bf16;

  int panel() const { return 2 * lanes; }
  const Transforms& transforms(Variant variant, DType dtype) const;
};

/// The loops for the best instruction set that is allowed now.
const Routines& best_routines();

}  // namespace tenon::native::winograd
