#pragma once

#include "backends/native/conv/patches.hpp"

// Direct loops for depthwise convolution, on the calling thread. Images are channels-last, and
// weights are [taps, channels].

namespace tenon::native {

/// Writes the pixels `rows` of y.
void depthwise_forward(const Patches& patches, Share rows, const float* x, const float* weight,
                       float* y);

/// Adds to the pixels of x that the band owns.
void depthwise_transposed(const Patches& patches, const Patches::Band& band, const float* y,
                          const float* weight, float* x);

/// Adds the products of x and the pixels `rows` of y to the weight.
void depthwise_correlate(const Patches& patches, Share rows, const float* x, const float* y,
                         float* weight);

}  // namespace tenon::native
