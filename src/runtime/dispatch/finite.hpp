#pragma once

#include <cmath>

#include "core/desc.hpp"

namespace tenon {

/// The largest magnitude in a floating array, where NaN counts as infinite; 0 for any other array.
/// It scans on the available threads.
double largest_element(const Desc& desc, const void* data);

/// Whether the array holds no NaN or infinity.
inline bool all_finite(const Desc& desc, const void* data) {
  return std::isfinite(largest_element(desc, data));
}

}  // namespace tenon
