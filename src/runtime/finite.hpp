#pragma once

#include "core/desc.hpp"

namespace tenon {

/// Whether the array holds no NaN or infinity. It scans on the available threads.
bool all_finite(const Desc& desc, const void* data);

}  // namespace tenon
