#pragma once

#include <array>
#include <cstdint>
#include <limits>

// The vector loops of direct convolution. Pixels hold their channels side by side.
//
// Products are computed in full. A level of Strassen's method would save 7 to 8% of a large one,
// but its weights take 1.75 times the memory, and it mixes the rounding errors of a batch's items.

namespace tenon::native::direct {

/// Bounds that a result is held within on its way out of the registers. A NaN passes.
struct Bounds {
  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();
};

/// Memory to fetch into the cache while other work goes on.
struct Upcoming {
  Upcoming part(int64_t index, int64_t parts) const {
    return {address + bytes / parts * index, bytes / parts};
  }

  uintptr_t address = 0;
  int64_t bytes = 0;
};

/// Tiles of a few pixels times one panel of filters: y = bounded(x * weight + bias + addend).
struct Tiles {
  /// Pixel i reads `runs` stretches of `terms` floats, from `pixels[i] + offset` on.
  const float* const* pixels;
  int64_t offset;
  int64_t runs;
  int64_t run_stride;
  int64_t terms;
  const float* weight;  ///< [runs, terms, whole vectors], aligned.
  int64_t filters;
  const float* bias;    ///< Or null.
  const float* addend;  ///< Or null; it may be y.
  int64_t addend_stride;
  float* y;
  int64_t y_stride;
  Bounds bounds;
  /// With each term, one address is fetched into the second-level cache.
  uintptr_t ahead;
  int64_t ahead_step;
  int64_t panel_stride = 0;  ///< Between the weights of panels that are multiplied together.
  /// If the filters were scaled for pairs, what undoes that.
  const float* gains = nullptr;
};

/// For so few pixels weights come from memory, which serves several streams a sixth to a half
/// faster than one, as measured on Zen 3. Software prefetches do not have that effect.
constexpr int64_t panels_together(int64_t pixels) { return pixels <= 2 ? 4 - pixels : 1; }

/// The vectors of a panel that is packed for pairs of terms.
inline constexpr int paired_panel = 2;

inline constexpr int64_t tallest_window = 7;

/// One row of the output of a depthwise convolution or a max pool.
struct WindowRow {
  /// The rows of x under the window; null where they lie in the padding.
  std::array<const float*, tallest_window> x;
  int64_t x_width;
  int64_t x_stride;
  int64_t kernel_height;
  int64_t kernel_width;
  int64_t stride;
  int64_t padding;
  int64_t channels;
  const float* weight;  ///< [height, width, channels]
  const float* bias;    ///< Or null.
  float* y;
  int64_t y_width;
  int64_t y_stride;
  Bounds bounds;
};

using RowFunction = void (*)(const WindowRow&);

struct Routines {
  int64_t lanes;
  /// The widest panel, and for each width the most pixels of a tile.
  int64_t most_vectors;
  std::array<int64_t, 5> most_pixels;
  /// Computes `count` tiles of `pixels` pixels each, and moves `tiles` past them.
  void (*multiply)(int64_t pixels, int64_t vectors, int64_t count, Tiles& tiles);
  /// Computes one tile for `panels_together(pixels)` panels of `vectors`, with the same bits. These
  /// are the widest, or those for pairs.
  void (*multiply_together)(int64_t pixels, int64_t vectors, Tiles& tiles);
  /// Null for a window that has no loop.
  RowFunction (*depthwise)(int64_t kernel_width, int64_t stride);
  RowFunction max_pool;
  /// y = bounded(x * scale + shift) for one pixel.
  void (*normalize)(const float* x, const float* scale, const float* shift, int64_t channels,
                    Bounds bounds, float* y);
};

/// Those for this CPU.
const Routines& routines();

}  // namespace tenon::native::direct
