#pragma once

#include <cstdint>
#include <vector>

#include "backends/native/conv/winograd/geometry.hpp"

namespace tenon::native::winograd {

/// How a weight gradient is carried out: by a fixed grid of threads, so sums keep their order.
struct GradientSchedule {
  Variant variant;
  /// The most tiles that are transformed and multiplied at once.
  int64_t block = 64;
  int tile_parts = 1;
  int panel_parts = 1;

  int threads() const { return tile_parts * panel_parts; }
};

/// The gradient of a convolution's weights, by F(taps, tile): the roles of the filter and the
/// output tile are swapped, and the products sum over tiles. It holds no data and never changes.
class WeightGradient {
 public:
  WeightGradient(const Geometry& geometry, const GradientSchedule& schedule,
                 const Routines& routines);

  int64_t scratch_floats() const;
  size_t held_bytes() const { return sources_.size() * sizeof(int64_t); }
  /// Overwrites `result`, which is row-major, and `bias` unless it is null. `scratch` must start on
  /// a cache line.
  void run(const Images<const void>& input, const Images<const void>& output_gradient, void* result,
           float* bias, float* scratch) const;

 private:
  class Worker;

  int64_t worker_floats() const;

  Geometry geometry_;
  GradientSchedule schedule_;
  const Routines* routines_;
  Tiling tiling_;
  int64_t panels_;
  /// Floats for each transformed tile of the input, and between the points of each buffer.
  int64_t tile_stride_, window_stride_, gradient_stride_, product_stride_;
  /// Each part of the tiles has sums for each panel: [depth][taps][taps][channel], then the bias.
  int64_t filter_sums_, panel_sums_, part_sums_;
  /// For each element of one output channel's filters, where its panel lies among those sums.
  std::vector<int64_t> sources_;
};

}  // namespace tenon::native::winograd
