#pragma once

#include "backends/native/conv/direct/pixels.hpp"
#include "core/parallel.hpp"
#include "ops/conv.hpp"
#include "runtime/dispatch/kernel.hpp"

namespace tenon::native::direct {

/// Memory to fetch into the cache while other work goes on.
struct Upcoming {
  Upcoming part(int64_t index, int64_t parts) const {
    return {address + bytes / parts * index, bytes / parts};
  }

  uintptr_t address = 0;
  int64_t bytes = 0;
};

/// A 2-D convolution with one group, computed on the calling thread for a band of output pixels.
///
/// A pointwise one reads x where it lies. Any other first copies the rows that the band needs
/// between borders of zeros, so that each row of every window is one stretch of memory. Rows that
/// need no border, as in the inner part of a long signal, are read where they lie too.
class Dense {
 public:
  struct Operands {
    const float* x;
    const float* weight;
    const float* bias;
    /// If given, a pointwise convolution sees bounded(x * scale + shift).
    const float* scale = nullptr;
    const float* shift = nullptr;
    Bounds bounds = {};
  };

  /// The output of a band.
  struct Band {
    int64_t pixels;
    Pixels<float> y;
    Pixels<const float> residual = {};
  };

  /// Declines what it cannot compute.
  Dense(const Conv& op, DescSpan inputs, bool normalizes = false);

  /// Asks for x and the weight as it reads them.
  void describe(KernelInput& x, KernelInput& weight) const;
  /// A transposed weight is a matrix whose filters vary fastest.
  void describe_weight(KernelInput& weight, bool is_transposed = false) const;

  const ConvGeometry& geometry() const { return geometry_; }
  bool is_pointwise() const { return is_pointwise_; }
  int64_t pixels() const { return geometry_.batch * geometry_.output.product(); }
  int64_t unit() const { return is_pointwise_ ? 1 : geometry_.output[1]; }
  int64_t panels() const { return panels_; }
  size_t weight_bytes() const;
  /// Of x, that a band reads for each of its pixels.
  int64_t bytes_per_pixel() const;
  /// For bands of at most `band` pixels; a multiple of the alignment.
  size_t scratch_bytes(int64_t band) const;

  /// Readies the input of some pixels in `scratch`. They are counted through all images, from and
  /// to a multiple of `unit`.
  void stage(const Operands& operands, Share pixels, std::byte* scratch) const;
  /// The same for a pointwise one whose input is not x, but `count` pixels at `from`.
  static void stage(Pixels<const float> from, int64_t count, std::byte* scratch);

  /// Computes one panel of filters for the band that was staged.
  void multiply(const Operands& operands, const Band& band, int64_t panel, Upcoming upcoming,
                const std::byte* scratch) const;
  /// Computes up to `panels_together` panels for a band of few pixels.
  void multiply_together(const Operands& operands, const Band& band, Share panels,
                         const std::byte* scratch) const;
  /// Computes all panels, fetching each one's weights ahead if they are cold.
  void multiply(const Operands& operands, const Band& band, bool is_cold,
                const std::byte* scratch) const;

  Upcoming weights_of(const Operands& operands, int64_t panel) const;
  /// Nothing unless they lie in one stretch.
  Upcoming inputs_of(const Operands& operands, Share pixels) const;

 private:
  /// A stretch of the terms, short enough for the cache.
  struct Piece {
    int64_t offset;  ///< From the start of a window.
    int64_t runs;
    int64_t run_stride;
    int64_t terms;
  };

  void add_pieces(int64_t offset, int64_t runs, int64_t run_stride, int64_t run_terms);
  Share vectors_of(int64_t panel) const;
  void multiply_vectors(const Operands& operands, const Band& band, Share own, Upcoming upcoming,
                        const std::byte* scratch) const;
  int64_t padded_row(int64_t output_row) const;
  void point_at_pixels(const Operands& operands, Share band, const float** pointers,
                       float* copy) const;
  void point_at_windows(const float* x, Share band, const float** pointers, float* copy) const;
  void copy_row(const float* from, float* to) const;

  const Routines* routines_ = &routines();
  ConvGeometry geometry_;
  Activation activation_;
  std::optional<Bounds> bounds_;
  bool normalizes_;
  bool is_pointwise_;
  /// Output pixel i reads pixel i of x, which has no gaps.
  bool is_consecutive_;
  bool rows_need_no_border_;
  Desc x_;
  int64_t padded_height_;
  int64_t padded_width_;
  int64_t vectors_;
  int64_t panels_;
  std::vector<Piece> pieces_;
};

}  // namespace tenon::native::direct
