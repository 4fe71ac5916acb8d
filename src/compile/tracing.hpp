#pragma once

#include <atomic>

#include "compile/arguments.hpp"

namespace tenon {

/// Traces and optimises a function, which it may call more than once. It counts each in `traces`.
std::shared_ptr<Outline> make_outline(const Compiled::Function& function,
                                      const CompileOptions& options,
                                      const TracedArguments& arguments,
                                      std::atomic<size_t>& traces);

}  // namespace tenon
