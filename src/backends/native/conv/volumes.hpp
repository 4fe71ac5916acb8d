#pragma once

#include "ops/conv.hpp"
#include "runtime/dispatch/kernel.hpp"

namespace tenon::native {

/// Runs the convolution of volumes on a kernel for images, with their slices as its batch. That
/// kernel must take `evenly_spaced` arrays as they are, and a row-major weight.
Kernel prepare_on_volumes(const Conv& op, const Call& call,
                          Kernel (*prepare_on_images)(const Conv&, const Call&));

}  // namespace tenon::native
