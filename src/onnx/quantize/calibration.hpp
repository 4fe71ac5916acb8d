#pragma once

#include "onnx/quantize/layers.hpp"
#include "tenon/quantize.hpp"

namespace tenon::onnx {

/// What the samples show of one value.
struct Observation {
  /// A range that includes zero.
  double low = 0;
  double high = 0;
  size_t rank = 0;
  /// The most elements in one run, over the size of the last axis.
  int64_t rows = 0;
  /// For the input of a layer: the mean of each channel, by the axis of channels.
  std::map<int64_t, NDArray> means;
};

using Observations = std::map<std::string, Observation>;

/// Runs a draft on the samples, and watches some of its values.
class Calibrator {
 public:
  /// `values` include the inputs of `layers`.
  Calibrator(Draft& draft, const std::set<std::string>& values, const std::vector<Layer>& layers,
             const std::vector<NamedArrays>& samples, const QuantizeOptions& options);

  /// The first pass, which also checks the samples. Values that no run computes are left out.
  Observations measure();
  /// The second pass, which narrows the ranges of `values` as the options say.
  void narrow(const std::set<std::string>& values, Observations& observations);

 private:
  using Watcher = std::function<void(const std::string& value, const NDArray& array)>;

  void run_samples(const Watcher& watch);

  const std::vector<NamedArrays>& samples_;
  const QuantizeOptions& options_;
  std::map<std::string, std::set<int64_t>> channel_axes_;
  std::vector<std::string> values_;
  Model model_;
  size_t runs_ = 0;
};

}  // namespace tenon::onnx
