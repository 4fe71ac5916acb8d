#pragma once

#include <functional>
#include <string>

#include "support/support.hpp"
#include "tenon/tenon.hpp"

namespace tenon::testing {

using Function = std::function<NDArray(const Arrays&)>;

/// The operators that a run calls, separated by spaces and without the copies. Elementwise ones
/// that are one step stand in brackets.
std::string steps_in(const Compiled& compiled, const Arrays& inputs);

/// Compiles `function`, expects its eager result from it, also in check mode, and gives its steps.
std::string steps_of(const Function& function, const Arrays& inputs,
                     const CompileOptions& options = {});

/// The calls of one warm run.
std::vector<CallReport> calls_of(const Compiled& compiled, const Arrays& inputs);

}  // namespace tenon::testing
