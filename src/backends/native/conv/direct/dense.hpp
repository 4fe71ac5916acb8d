#pragma once

#include "backends/native/conv/direct/paired.hpp"
#include "backends/native/conv/direct/pixels.hpp"
#include "core/parallel.hpp"
#include "ops/conv.hpp"
#include "runtime/dispatch/kernel.hpp"

namespace tenon::native::direct {

struct DenseOptions {
  bool may_pair = false;    ///< Terms are paired if the weight is large enough for that to pay.
  bool normalizes = false;  ///< It is given a scale and a shift for x.
};

/// Whether the call and the CPU are such that terms are paired.
bool may_pair(const Call& call);

/// A 2-D convolution with one group, computed on the calling thread for a band of output pixels.
///
/// A pointwise one reads x where it lies. Any other first copies the rows that the band needs
/// between borders of zeros, so that each row of every window is one stretch of memory. Rows that
/// need no border, as in the inner part of a long signal, are read where they lie too. With
/// pairs of terms, each pixel's terms are gathered and scaled instead.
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
  Dense(const Conv& op, DescSpan inputs, DenseOptions options = {});

  /// Gives a kernel that it is a part of the name and the rounding of pairs, if it uses them.
  void declare_pairs(Kernel& kernel) const;
  /// Asks for x and the weight as it reads them.
  void describe(KernelInput& x, KernelInput& weight) const;
  /// A transposed weight is a matrix whose filters vary fastest.
  void describe_weight(KernelInput& weight, bool is_transposed = false) const;

  const ConvGeometry& geometry() const { return geometry_; }
  bool is_pointwise() const { return is_pointwise_; }
  int64_t pixels() const { return geometry_.batch * geometry_.output.product(); }
  int64_t unit() const { return is_pointwise_ || pairs_ ? 1 : geometry_.output[1]; }
  /// Whether it multiplies by pairs of terms.
  bool pairs() const { return pairs_; }
  int64_t vectors() const { return vectors_; }
  int64_t panels() const { return panels_; }
  /// The same with or without pairs, so that they do not decide what else a kernel takes.
  size_t weight_bytes() const;
  size_t packed_bytes() const;
  /// Of x, that a band reads for each of its pixels.
  int64_t bytes_per_pixel() const;
  /// For bands of at most `band` pixels; a multiple of the alignment.
  size_t scratch_bytes(int64_t band) const;

  /// Readies the input of some pixels in `scratch`. They are counted through all images, from and
  /// to a multiple of `unit`. Scaling them for pairs takes long enough to fetch `upcoming`.
  void stage(const Operands& operands, Share pixels, std::byte* scratch,
             Upcoming upcoming = {}) const;
  /// The same for a pointwise one whose input is not x, but `count` pixels at `from`.
  void stage(Pixels<const float> from, int64_t count, std::byte* scratch) const;

  /// Computes one panel of filters for the band that was staged.
  void multiply(const Operands& operands, const Band& band, int64_t panel, Upcoming upcoming,
                const std::byte* scratch) const;
  /// Computes up to `panels_together` panels for a band of few pixels.
  void multiply_together(const Operands& operands, const Band& band, Share panels,
                         const std::byte* scratch) const;
  /// Computes and activates all panels, fetching each one's weights ahead if they are cold.
  void multiply(const Operands& operands, const Band& band, bool is_cold,
                const std::byte* scratch) const;

  /// Applies what `multiply` leaves of the activation, in rows as long as can be.
  void activate(const Band& band, Share panels) const;

  Share filters_of(Share panels) const;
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
  const float* gather(const float* x, int64_t pixel, const PairedPiece& piece, float* room) const;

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
  int64_t panel_vectors_;  ///< The most that a panel has.
  int64_t panels_;
  std::vector<Piece> pieces_;
  /// Set if the weight is packed for pairs. A pointwise one is so for any number of pixels, so that
  /// a linear layer keeps one packing for all lengths.
  std::optional<Paired> paired_;
  bool pairs_ = false;
};

}  // namespace tenon::native::direct
