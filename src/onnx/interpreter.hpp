#pragma once

#include "onnx/program.hpp"

namespace tenon::onnx {

/// Calls the importer of each of a segment's steps. It is the function that gets compiled.
Items interpret(const Program& program, const Segment& segment, const Items& inputs);

/// Sees each segment of a block just before it runs.
using SegmentObserver = std::function<void(const Segment& segment, const Items& inputs)>;

/// The outputs of a block, from all its inputs. They may be views of inputs or weights.
Items run_block(const Program& program, const Block& block, const Items& inputs,
                const SegmentObserver& observer = {});

}  // namespace tenon::onnx
