#pragma once

#include <span>

#include "runtime/operator/composed.hpp"

namespace tenon {

/// In order of name.
std::span<const ComposedFunction> composed_function_table();

}  // namespace tenon
