#pragma once

#include <cstdint>

// A fast Fourier transform is a pass for each factor of its length, in Stockham's order, which
// needs no sorting. Several signals lie interleaved, so that even the first pass fills its vectors.

namespace tenon::native {

/// The largest prime that gets a pass, whose cost grows with it.
inline constexpr int64_t largest_radix = 31;

/// Complex numbers, with their real and imaginary parts apart.
template <class T>
struct Parts {
  Parts operator+(int64_t offset) const { return {real + offset, imaginary + offset}; }

  T* real;
  T* imaginary;
};

/// Reads [radix, groups, width] and writes [groups, radix, width].
template <class T>
struct FourierPass {
  int64_t radix;
  int64_t groups;
  int64_t width;
  /// Pairs of a real and an imaginary part: the radix's own roots of unity, then for each group the
  /// factors of its results but the first.
  const T* roots;
};

template <class T>
struct FourierLoops {
  void (*pass)(const FourierPass<T>& pass, Parts<T> from, Parts<T> to);
  /// Multiplies each of `count` rows of `width` numbers by its pair among `factors`.
  void (*scale)(Parts<T> values, const T* factors, int64_t count, int64_t width);
};

template <class T>
FourierLoops<T> find_fourier_loops();

}  // namespace tenon::native
