#pragma once

#include "backends/native/conv/patches.hpp"

namespace tenon::native {

/// The elements of aligned scratch that `correlate` needs.
inline constexpr int64_t correlate_scratch = 128 * 64;

/// Adds one thread's share of a convolution's weight gradient to `sums`, which is [taps, channels
/// of a group, filters], for the pixels `rows` of y. It reads channels-last x and y as they lie and
/// leaves the padding out.
template <class T>
void correlate(const Patches& patches, Share rows, const T* x, const T* y, T* sums, T* scratch,
               int thread, int team);

}  // namespace tenon::native
