#pragma once

#include "backends/native/conv/patches.hpp"

// Direct loops for depthwise convolution, on the calling thread. Images are channels-last, and
// weights are [taps, channels].

namespace tenon::native {

template <class T>
struct DepthwiseLoops {
  /// Writes the pixels `rows` of y.
  void (*forward)(const Patches& patches, Share rows, const T* x, const T* weight, T* y);
  /// Adds to the pixels of x that the band owns.
  void (*transposed)(const Patches& patches, const Patches::Band& band, const T* y, const T* weight,
                     T* x);
  /// Adds the products of x and the pixels `rows` of y to the weight.
  void (*correlate)(const Patches& patches, Share rows, const T* x, const T* y, T* weight);
};

template <class T>
DepthwiseLoops<T> depthwise_loops();

}  // namespace tenon::native
