#pragma once

#include "onnx/quantize/calibration.hpp"
#include "onnx/quantize/regions.hpp"

namespace tenon::onnx {

/// Gives each layer the nodes of its scheme, and each value of the regions a QuantizeLinear and a
/// DequantizeLinear. The node that gives a value keeps its name.
void rewrite_in_int8(Draft& draft, const std::vector<Layer>& layers, const Regions& regions,
                     const Observations& observations);

}  // namespace tenon::onnx
