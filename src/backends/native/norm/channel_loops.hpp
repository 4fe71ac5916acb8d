#pragma once

#include "core/parallel.hpp"

// The two passes from which batch norm and group norm are made, forward and backward.

namespace tenon::native {

/// An array [outer, channels, inner] as lines: rows of channels if `inner` is 1, else planes of one
/// channel each.
struct ChannelLines {
  bool has_rows() const { return inner == 1; }
  int64_t length() const { return has_rows() ? channels : inner; }

  int64_t channels;
  int64_t inner;
  /// From line to line in x. In every other array it is `length()`.
  int64_t x_stride;
  /// Whether the arrays outgrow the caches, so that results had better bypass them.
  bool is_large = false;
};

/// Per channel, with d = x - centre: adds the sums of d and d * d, or if there is a dy, those of dy
/// and dy * d.
template <class T>
struct ChannelSums {
  const T* x;
  const T* dy;
  const T* centre;
  double* first;
  double* second;
};

/// Per channel: out = (x - centre) * gain + offset, plus dy * dy_gain if there is a dy.
template <class T>
struct ChannelMap {
  const T* x;
  const T* centre;
  const T* gain;
  const T* offset;
  T* out;
  const T* dy = nullptr;
  const T* dy_gain = nullptr;
  bool relu = false;
};

template <class T>
struct ChannelLoops {
  /// gain = scale / sqrt(variance + epsilon), where a null scale is 1.
  void (*gains)(const T* scale, const T* variance, T epsilon, T* gain, int64_t count);
  void (*sum)(const ChannelLines& array, const ChannelSums<T>& sums, Share lines);
  void (*map)(const ChannelLines& array, const ChannelMap<T>& map, Share lines);
};

template <class T>
ChannelLoops<T> channel_loops();

}  // namespace tenon::native
