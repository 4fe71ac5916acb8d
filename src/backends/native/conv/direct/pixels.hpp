#pragma once

#include <optional>

#include "backends/native/conv/direct/routines.hpp"
#include "core/desc.hpp"
#include "ops/epilogue.hpp"

namespace tenon::native::direct {

/// Consecutive pixels, `stride` floats apart.
template <class T>
struct Pixels {
  Pixels operator+(int64_t count) const {
    return {data != nullptr ? data + count * stride : nullptr, stride};
  }

  T* data = nullptr;
  int64_t stride = 0;
};

/// The floats from pixel to pixel of an array that `evenly_spaced` gave; 0 for an absent one.
int64_t pixel_stride(const Desc& images);

/// `images` if it is channels-last, or a slice of the channels of such an array; else
/// channels-last. These two take signals and volumes as well.
Desc evenly_spaced(const Desc& images);

/// The bounds, if that is all that the activation does.
std::optional<Bounds> bounds_of(const Activation& activation);

/// Applies what `bounds_of` cannot express.
void activate(Pixels<float> y, int64_t count, int64_t channels, const Activation& activation);

}  // namespace tenon::native::direct
