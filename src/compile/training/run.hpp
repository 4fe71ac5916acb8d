#pragma once

#include "compile/arguments.hpp"
#include "compile/program_store.hpp"

namespace tenon {

/// Runs a program that trains, up to its backward half. It writes the results and the variables,
/// takes the draws, and records the call for `grad`.
void run_training(const ProgramStore& store, const ProgramPointer& program,
                  const Arguments& arguments, Arrays& results);

}  // namespace tenon
