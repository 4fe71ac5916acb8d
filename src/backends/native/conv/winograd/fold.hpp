#pragma once

#include <cstdint>

#include "backends/native/conv/winograd/geometry.hpp"

namespace tenon::native::winograd {

/// The scratch that `stride_one_input` needs.
int64_t folded_floats(const Geometry& geometry);

/// The input of the equivalent convolution of stride 1: `input` itself, or its fold in `scratch`.
PaddedImages stride_one_input(const Geometry& geometry, const Images<const void>& input,
                              void* scratch, int threads);

}  // namespace tenon::native::winograd
