#pragma once

#include <array>
#include <vector>

#include "core/parallel.hpp"
#include "ops/pool_geometry.hpp"
#include "tenon/dtype.hpp"

namespace tenon::native {

/// Pooling over three spatial axes of arrays [images, pixels, channels]. A row-major array is one
/// whose images have a single channel.
struct PoolPlan {
  int64_t input_pixels() const { return input[0] * input[1] * input[2]; }
  int64_t output_rows() const { return spans[0].size() * spans[1].size(); }
  int64_t output_pixels() const { return output_rows() * spans[2].size(); }
  /// Forward passes split output rows, backward passes images; both also split the channels.
  int64_t chunks() const { return (channels + chunk - 1) / chunk; }

  int64_t images;
  int64_t channels;
  int64_t chunk;  ///< The channels in one task.
  std::array<int64_t, 3> input;
  std::array<int64_t, 3> dilation;
  std::array<std::vector<PoolSpan>, 3> spans;
  /// The windows along the last axis that are alike and `even_step` apart, if that is close.
  Share even = {0, 0};
  int64_t even_step = 0;
  int64_t prefetch_step = 0;  ///< The elements of x to prefetch per output pixel.
  /// For a backward pass in bf16: the first input pixel that each output row, or a later one,
  /// reaches; and how many input pixels are held in f32 at once.
  std::vector<int64_t> first_needed = {};
  int64_t band = 0;
};

/// The arrays of one run. `x` and `y` are read and written forward; backward, `dy` gives `dx`.
template <class T>
struct PoolArrays {
  const T* x = nullptr;
  T* y = nullptr;
  int64_t* indices = nullptr;
  const T* dy = nullptr;
  T* dx = nullptr;
  T* rows = nullptr;  ///< Scratch for two input rows.
};

/// Those of a backward pass in bf16, with one thread's scratch.
struct Bf16PoolArrays {
  const BFloat16* x;  ///< Null for an average.
  const BFloat16* dy;
  BFloat16* dx;
  float* scratch;
};

enum class PoolPass : uint8_t { max, max_with_indices, average, max_backward, average_backward };

/// For float and double, and for the maxima of int64_t.
template <class T>
void pool_tasks(const PoolPlan& plan, PoolPass pass, const PoolArrays<T>& arrays, Share tasks);

/// Fills `first_needed` and `band`, and gives the floats of scratch that one thread needs.
int64_t plan_bands(PoolPlan& plan);

/// Sums in f32 and rounds once. It widens a band of rows at a time, which stays in cache.
void pool_backward_in_bf16(const PoolPlan& plan, const Bf16PoolArrays& arrays, Share tasks);

}  // namespace tenon::native
