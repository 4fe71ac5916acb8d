#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tenon/named_arrays.hpp"

// From an f32 ONNX model to an int8 one. Link tenon::onnx.

namespace tenon {

/// How the range of an activation is chosen from the values that the samples give it.
enum class Calibration : uint8_t {
  min_max,     ///< All of them.
  percentile,  ///< All but the largest in magnitude.
  entropy,     ///< The range whose 8-bit histogram is closest to theirs, by KL divergence.
};

struct QuantizeOptions {
  Calibration calibration = Calibration::percentile;
  /// For `Calibration::percentile`: the percentage of the nonzero values that the range covers.
  double percentile = 99.999;
  /// The names of nodes that stay in f32.
  std::vector<std::string> keep_f32 = {};
  /// Called after each run of a sample. If it throws, nothing is written.
  std::function<void(size_t done, size_t total)> progress = {};
};

/// What became of a model's convolutions and linear layers.
struct QuantizeSummary {
  size_t calibrated = 0;   ///< In int8, with activation scales from the samples.
  size_t dynamic = 0;      ///< In int8, with an activation scale that each run measures.
  size_t weight_only = 0;  ///< In f32, on a weight that is stored in int8.
  size_t kept = 0;         ///< Left in f32 by `keep_f32`.
  size_t file_bytes = 0;
};

/// Writes an int8 form of the ONNX model at `source`, calibrated on `samples`, each of which holds
/// the inputs of one run. The file at `destination` is replaced whole or not at all.
TENON_API QuantizeSummary quantize(const std::string& source, const std::string& destination,
                                   const std::vector<NamedArrays>& samples,
                                   const QuantizeOptions& options = {});

}  // namespace tenon
