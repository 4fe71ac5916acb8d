#pragma once

#include "backends/native/direct/pixels.hpp"
#include "core/parallel.hpp"
#include "ops/conv.hpp"
#include "runtime/kernel.hpp"

namespace tenon::native::direct {

/// A 2-D convolution with one group, computed on the calling thread for a band of output pixels.
///
/// A pointwise one reads x where it lies. Any other first copies the rows that the band needs
/// between borders of zeros, so that each row of every window is one stretch of memory.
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

  /// What one call computes. `y` and `residual` start at the band's first pixel.
  struct Job {
    Share pixels;  ///< Counted through all images; a multiple of `unit`.
    Share panels;
    Pixels<float> y;
    Pixels<const float> residual = {};
    /// The weights are not in this core's cache yet.
    bool is_cold = false;
  };

  /// Declines what it cannot compute.
  Dense(const Conv& op, DescSpan inputs, bool normalizes = false);

  /// Asks for x and the weight as it reads them.
  void describe(KernelInput& x, KernelInput& weight) const;
  void describe_weight(KernelInput& weight) const;

  const ConvGeometry& geometry() const { return geometry_; }
  bool is_pointwise() const { return is_pointwise_; }
  int64_t pixels() const { return geometry_.batch * geometry_.output.product(); }
  int64_t unit() const { return is_pointwise_ ? 1 : geometry_.output[1]; }
  int64_t panels() const { return panels_; }
  size_t weight_bytes() const;
  /// For bands of at most `band` pixels; a multiple of the alignment.
  size_t scratch_bytes(int64_t band) const;

  void run(const Operands& operands, const Job& job, std::byte* scratch) const;
  /// The same for a pointwise one whose input is not x, but the band's own pixels at `from`.
  void run_on(Pixels<const float> from, const Operands& operands, const Job& job,
              std::byte* scratch) const;

 private:
  /// A stretch of the terms, short enough for the cache.
  struct Piece {
    int64_t first_run;
    int64_t runs;
    int64_t first_term;
    int64_t terms;
  };

  Share vectors_of(int64_t panel) const;
  const float* weight_at(const float* packed, int64_t panel, const Piece& piece) const;
  int64_t padded_row(int64_t output_row) const;
  void point_at_pixels(const Operands& operands, Share band, const float** pointers,
                       float* copy) const;
  void point_at_windows(const float* x, Share band, const float** pointers, float* copy) const;
  void copy_row(const float* from, float* to) const;
  void multiply(const float* const* pointers, const Operands& operands, const Job& job) const;

  const Routines* routines_ = &routines();
  ConvGeometry geometry_;
  Activation activation_;
  bool normalizes_;
  bool is_pointwise_;
  Desc x_;
  int64_t padded_height_;
  int64_t padded_width_;
  int64_t vectors_;
  int64_t panels_;
  std::vector<Piece> pieces_;
};

}  // namespace tenon::native::direct
