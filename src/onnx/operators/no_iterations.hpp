#pragma once

#include "onnx/operator.hpp"

namespace tenon::onnx {

/// What the body of a Loop or a Scan that makes no trip would have given for `arguments`: for each
/// output from `first` on, an empty array of its dtype, whose shape is 0 and then the output's.
Items no_iterations(const Call& call, const Items& arguments, size_t first);

/// Whether this thread runs a body only to learn its outputs' shapes. A loop within then makes at
/// most one trip, since nothing says that it ends on such arguments.
bool is_trying_a_body();

}  // namespace tenon::onnx
