#pragma once

#include <array>
#include <optional>
#include <vector>

#include "backends/native/int8/grid.hpp"
#include "backends/native/int8/order.hpp"
#include "core/parallel.hpp"
#include "ops/quantized_layers.hpp"

// Every quantised layer runs as a convolution of channels-last images. A row is a pixel of y, and
// its terms lie in a few segments of x, so that no matrix of patches is ever built.

namespace tenon::native {

/// The terms that one 32-bit lane multiplies at once.
inline constexpr int64_t quad = 4;

/// The instruction that multiplies a quad of unsigned bytes by one of signed bytes.
enum class ByteDots : uint8_t {
  none,
  vnni,
  i8mm,
  dotprod,  ///< It takes both as signed, so `byte_centre` is taken from the first.
};

/// The best that this CPU has.
ByteDots byte_dots();

inline constexpr int byte_centre = 128;

/// A weight in panels of output channels. A panel holds [quads, channels, 4] signed bytes, in which
/// each segment is filled up with zeros, then each channel's sum as i32, and then if it is
/// ordered the order of each segment.
struct Panels {
  int64_t quads() const { return segments * ceil_div(segment_terms, quad); }
  int64_t terms() const { return segments * segment_terms; }
  int64_t per_matrix() const { return ceil_div(channels, width); }
  int64_t segment_order() const { return is_ordered ? step_kinds + quads() / segments : 0; }
  int64_t bytes_of(int64_t count) const {
    const int64_t order = round_up(segments * segment_order(), width);
    return ((quads() + 1) * round_up(count, lanes) + ceil_div(count, width) * order) * quad;
  }
  int64_t offset(int64_t matrix, int64_t panel) const {
    return matrix * bytes_of(channels) + panel * bytes_of(width);
  }

  /// For matrices that follow each other, each row-major as [channels, terms] or its transpose.
  std::shared_ptr<const Packing> packing(DType dtype, bool is_transposed) const;

  int64_t matrices;  ///< One per group, or per operand of a batch.
  int64_t channels;
  int64_t segments;
  int64_t segment_terms;
  int64_t lanes;
  int64_t width;  ///< Of all panels but the last of a matrix, which has only the vectors it needs.
  bool is_ordered = false;
};

/// Where the terms of each row lie: in x itself, or in a padded and unsigned copy of a part of it.
class Source {
 public:
  using Triple = std::array<int64_t, 3>;

  /// With `reads_vectors`, whole vectors are loaded, also across the end of a pixel.
  Source(const ConvGeometry& geometry, DType dtype, bool reads_vectors);

  int64_t image_bytes() const { return input_[0] * input_[1] * input_[2] * pixel_bytes_; }
  int64_t rows() const { return output_[0] * output_[1] * output_[2]; }
  /// The scratch that `locate` needs for this many rows.
  double staging_bytes(int64_t count) const;
  /// Writes the offset of each row, and gives the address from which they count.
  const uint8_t* locate(const uint8_t* image, Share rows, const Grid& grid, uint8_t* staging,
                        int64_t* offsets) const;

  /// Whether `live_segments` can leave some out.
  bool pads_segments() const { return outer_taps_ > 1; }
  /// The segments, less those at either end that lie in the padding for all of these rows.
  Share live_segments(Share rows) const;

  std::vector<int64_t> segments;  ///< In bytes from the start of a row.
  int64_t segment_terms;

 private:
  void stage(const uint8_t* image, Triple first, Triple count, const Grid& grid, uint8_t* to) const;

  Triple input_, output_, stride_, padding_, reach_, extent_, pitch_;
  size_t outer_;  ///< The first axis that the arrays have.
  int64_t pixel_bytes_;
  int64_t outer_taps_ = 1;  ///< Counted only if that axis has padding and segments of its own.
  int64_t outer_dilation_ = 1;
  bool is_staged_;
};

/// A 3x3 convolution as Winograd's F(4, 3) on integers, which needs a quarter of the products. Its
/// rows are tiles of 4x4 pixels. Both factors fit i16, and the i32 sums wrap, so that a tile comes
/// out as 576 times its true sums modulo 2^32. That leaves 26 bits, which hold the exact sum over a
/// part of the input channels.
struct Int8Winograd {
  static constexpr int64_t tile = 4;
  static constexpr int64_t span = 6;
  static constexpr int64_t points = span * span;
  /// `byte_centre` is taken from x, which halves the largest sum.
  static constexpr int64_t most_part_channels = 224;
  static_assert(most_part_channels * 9 * byte_centre * 128 < 1 << 25);

  /// With fewer tiles, reading the weight takes longer than multiplying by it.
  static constexpr int64_t least_tiles = 24;
  /// With more in a block, windows and products crowd the weight out of the second-level cache.
  static constexpr int64_t block_tiles = 18;

  /// Whether it can compute this call.
  static bool fits(const ConvGeometry& geometry, const Call& call);

  explicit Int8Winograd(const ConvGeometry& geometry);

  /// The geometry whose pixels are the tiles.
  ConvGeometry tiled(ConvGeometry geometry) const;
  /// A segment is one point of one part, and its terms are bytes.
  Panels panels(int64_t out_channels, int64_t lanes, int64_t width) const;
  std::shared_ptr<const Packing> packing(const Panels& panels) const;
  /// The time to transform one window, in the multiplications of one vector.
  double transform_cost(int64_t lanes) const { return 200.0 * ceil_div(channels, 2 * lanes); }
  /// Whether it should beat the direct loops, which have these panels.
  bool is_faster(const Panels& direct, ByteDots dots) const;

  // A block's scratch holds these three. A spare line keeps points out of each other's cache sets.
  /// The bytes of one point of the transformed x, for this many tiles.
  int64_t window_bytes(int64_t tiles) const { return tiles * row_bytes + 64; }
  /// The same for its products with a panel.
  static int64_t product_bytes(int64_t tiles, int64_t width) { return tiles * width * quad + 64; }
  /// Of the sums over the parts so far.
  int64_t sum_bytes(int64_t tiles, int64_t width) const {
    return (parts > 1 ? tiles : 1) * tile * tile * width * quad;
  }

  int64_t height;  ///< Of y.
  int64_t breadth;
  int64_t tiles_across;
  int64_t channels;  ///< Of x.
  int64_t parts;
  int64_t part_channels;  ///< Even.
  int64_t row_bytes;      ///< Of one tile at one point.
};

/// All that a run needs to know.
struct Int8Layer {
  int64_t y_stride() const { return groups * panels.channels; }
  /// What the loops take from each byte of x.
  int x_centre() const {
    const bool is_signed = dots == ByteDots::dotprod && !is_depthwise && is_byte(x_dtype);
    return winograd || is_signed ? byte_centre : 0;
  }

  Source source;
  Panels panels;
  int64_t groups;  ///< 1 if it is depthwise.
  int64_t group_inputs;
  bool is_depthwise;
  ByteDots dots;
  DType x_dtype, weight_dtype, residual_dtype, inner_dtype, y_dtype;
  /// 1 if there is a value per channel, else 0.
  int64_t scale_step, zero_point_step;
  Activation activation;
  std::optional<Int8Winograd> winograd;
};

/// Some rows of one image, and where they are.
struct Int8Block {
  const uint8_t* x;
  const int64_t* offsets;
  int64_t rows;
  int64_t y_row;              ///< Counted over the whole batch.
  int64_t first_matrix;       ///< Of the weight.
  int32_t* row_sums;          ///< Scratch, one per row.
  uint8_t* work;              ///< Scratch for Winograd.
  int64_t summed_group = -1;  ///< Whose terms these hold.
};

/// One of some slices of a block's rows, times some panels.
struct Int8Task {
  int64_t block;
  int64_t panel;  ///< Counted through all groups.
  int slice;
  int slices;
  int64_t panels;  ///< 1 for Winograd.
};

/// The loops of the chosen instruction set.
struct Int8Loops {
  int64_t lanes;
  int64_t panel_width;
  int64_t ordered_width;  ///< If it is not 0, products of bytes need ordered panels of this width.
  void (*run)(const Int8Layer&, const Buffers&, Int8Block&, const Int8Task&);
  /// Winograd's, which needs each block transformed first.
  void (*transform)(const Int8Layer&, const Int8Block&);
  void (*run_winograd)(const Int8Layer&, const Buffers&, Int8Block&, const Int8Task&);
};

Int8Loops int8_loops();

}  // namespace tenon::native
