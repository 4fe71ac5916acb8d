#pragma once

#include "onnx/program.hpp"

namespace tenon::onnx {

/// Decides whether a step, whose inputs and blocks are complete, is eager, and gives the source of
/// its outputs.
Source classify(const Program& program, Step& step);

/// Whether the shapes of its outputs may change from run to run.
bool gives_varying_shapes(const Program& program, const Step& step);

/// Whether an output of a block always comes straight from a compiled segment, and so is a
/// row-major array of its own.
bool is_fresh(const Program& program, const Block& block, size_t output);

/// Gives the main graph these outputs, and takes from it the steps and the inputs that they do not
/// need. Its segments must then be planned again.
void keep_only(Program& program, Slots outputs);

/// Cuts every block into segments, and hands these to the compiler if the program has options.
void plan_segments(Program& program);

}  // namespace tenon::onnx
