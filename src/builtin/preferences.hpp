#pragma once

#include "runtime/dispatch/registry.hpp"

namespace tenon {

/// Orders the native offers of each operator, and says when each is asked before oneDNN.
void apply_preferences(Registry& registry);

}  // namespace tenon
