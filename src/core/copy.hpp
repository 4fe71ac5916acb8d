#pragma once

#include "core/desc.hpp"

namespace tenon {

/// Copies and casts between any layouts and dtypes of one shape, on the available threads. The two
/// must not overlap. Padding lanes are left alone.
void copy_elements(const Desc& from, const void* source, const Desc& to, void* destination);

/// As `copy_elements`, but adds to the destination. The source has its dtype, or is f32
/// where it is bf16 or f16.
void add_elements(const Desc& from, const void* source, const Desc& to, void* destination);

}  // namespace tenon
