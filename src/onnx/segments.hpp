#pragma once

#include "onnx/program.hpp"

namespace tenon::onnx {

/// Decides whether a step, whose inputs and blocks are complete, is eager, and gives the source of
/// its outputs.
Source classify(const Program& program, Step& step);

/// Cuts every block into segments, and hands these to the compiler if the program has options.
void plan_segments(Program& program);

}  // namespace tenon::onnx
