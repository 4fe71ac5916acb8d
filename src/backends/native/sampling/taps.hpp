#pragma once

#include <cstdint>
#include <span>

// Vector loops over the channels of a few pixels of a channels-last image.

namespace tenon::native {

/// A pixel, by the offset of its first channel, with its weight.
struct Tap {
  int64_t offset;
  double weight;
};

using Taps = std::span<const Tap>;

/// A point among four pixels: the offset of that above and left of it, and its distances from that.
struct Square {
  int64_t offset;
  double across;
  double down;
};

template <class T>
struct TapLoops {
  /// Writes one pixel of y for each square, whose lower pixels lie `line` further in x.
  void (*blend_squares)(std::span<const Square> squares, const T* x, int64_t line, T* y,
                        int64_t channels);
  /// y = the weighted sum of the taps of x, plus y itself if `adds`.
  void (*blend)(Taps taps, const T* x, T* y, int64_t channels, bool adds);
  /// Adds dy, weighted, to each tap of dx.
  void (*spread)(Taps taps, const T* dy, T* dx, int64_t channels);
  /// The sum of the products of two pixels' channels.
  T (*dot)(const T* a, const T* b, int64_t channels);
};

template <class T>
TapLoops<T> tap_loops();

}  // namespace tenon::native
