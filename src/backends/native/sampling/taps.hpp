#pragma once

#include <cstdint>
#include <span>

// Vector loops over the channels of a few pixels of a channels-last image.

namespace tenon::native {

/// A pixel, by the offset of its first channel, with its weight.
struct Tap {
  int64_t offset;
  float weight;
};

using Taps = std::span<const Tap>;

/// y = the weighted sum of the taps of x, plus y itself if `adds`.
void blend(Taps taps, const float* x, float* y, int64_t channels, bool adds = false);

/// Adds dy, weighted, to each tap of dx.
void spread(Taps taps, const float* dy, float* dx, int64_t channels);

/// The sum of the products of two pixels' channels.
float dot(const float* a, const float* b, int64_t channels);

}  // namespace tenon::native
