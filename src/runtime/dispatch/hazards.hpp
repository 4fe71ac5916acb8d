#pragma once

#include "runtime/dispatch/kernel.hpp"

namespace tenon {

/// Whether finding the hazard takes a scan of every element. An array that is free of such a hazard
/// is finite too.
inline bool needs_scan(Hazard hazard) {
  return hazard == Hazard::outlier || hazard == Hazard::gradient_outlier;
}

/// Whether the array has such values. The answer depends on the elements alone.
bool has_hazard(Hazard hazard, const Desc& desc, const void* data);

/// Why a kernel that avoids the hazard is passed over, to follow its name. No two are equal.
const char* reason_for(Hazard hazard);

}  // namespace tenon
