#pragma once

#include <cstdint>
#include <optional>

#include "backends/native/conv/winograd/filters.hpp"
#include "backends/native/conv/winograd/geometry.hpp"
#include "ops/epilogue.hpp"

namespace tenon::native::winograd {

/// When the weights are transformed.
enum class WeightTiming {
  ahead,      ///< Once, by the caller.
  per_call,   ///< At the start of each run, into scratch.
  per_panel,  ///< Just before each use, a slab at a time, so that they stay in cache.
};

/// How a convolution is carried out. Only the variant affects the result's bits.
struct Schedule {
  Variant variant;
  /// The tiles are divided evenly into this many blocks, each transformed and multiplied at once.
  int64_t blocks = 1;
  int threads = 1;
  WeightTiming weights = WeightTiming::ahead;
};

/// The activation in the form that the output transform applies for free, if it has one.
std::optional<Ramp> as_ramp(const Activation& activation);

/// output = activation(convolution(input, weights) + bias + addend). The addend may be the output.
/// In bf16 the activation must be one that `as_ramp` takes.
struct Operands {
  Images<const void> input;
  /// With `WeightTiming::ahead` only `data` counts, and holds the result of `FilterTransform`.
  Filters<const void> weights;
  const float* bias = nullptr;
  Images<const void> addend;
  Images<void> output;
  Activation activation;
};

/// A prepared Winograd convolution of channels-last images. It holds no data and never changes.
class Convolution {
 public:
  Convolution(const Geometry& geometry, const Schedule& schedule, const Routines& routines);

  const FilterTransform& filter_transform() const { return filters_; }
  int64_t scratch_floats() const;
  /// `scratch` must start on a cache line.
  void run(const Operands& operands, float* scratch) const;

 private:
  class Worker;

  int64_t shared_floats() const;
  int64_t worker_floats() const;

  Geometry geometry_;
  Schedule schedule_;
  const Routines* routines_;
  FilterTransform filters_;
  Tiling tiling_;
  int64_t padded_depth_, window_stride_, product_stride_, slab_stride_;
};

}  // namespace tenon::native::winograd
