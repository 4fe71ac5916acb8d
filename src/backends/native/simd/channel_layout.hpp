#pragma once

#include "core/desc.hpp"
#include "core/shapes.hpp"
#include "runtime/dispatch/kernel.hpp"

// For kernels that vectorise over channels where those are innermost, and else along the plane of
// each channel.

namespace tenon::native {

/// Whether the array has several channels, and they vary fastest or come in blocks.
bool has_channels_innermost(const Desc& desc, size_t axis = 1);

/// The array's dense layout with `axis` innermost if it is so now, else row-major.
Layout nearest_channel_layout(const Desc& desc, size_t axis = 1);

/// Marks as skipped the outputs that the call does not want.
void skip_unwanted(Kernel& kernel, const Call& call);

}  // namespace tenon::native
