#pragma once

#include "onnx/program.hpp"

namespace tenon::onnx {

/// Notes what an array's dtype will not tell of a step's outputs: which may be sequences or
/// optionals, and which hold narrow integers.
void note_output_types(Program& program, const Step& step);

}  // namespace tenon::onnx
