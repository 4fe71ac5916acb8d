#pragma once

#include "onnx/quantize/calibration.hpp"

namespace tenon::onnx {

/// An activation is scale * (u8 - zero_point).
struct ActivationScale {
  explicit ActivationScale(const Observation& seen);

  float scale;
  uint8_t zero_point;
};

/// A layer's weight as i8 times one scale per output channel.
struct RoundedWeight {
  /// With an `input_scale`, the scales are large enough for the bias to fit into i32.
  RoundedWeight(const Layer& layer, const Observation& input, std::optional<float> input_scale);

  NDArray elements;
  NDArray scales;
  /// The layer's, or zeros, plus what rounding the weight takes from each channel's mean.
  NDArray bias;
};

}  // namespace tenon::onnx
