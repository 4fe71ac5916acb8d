#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace tenon::onnx {

/// Counts the magnitudes of values. Zeros are left out, since every range holds them exactly.
class Histogram {
 public:
  /// For magnitudes up to `largest`, which is positive.
  explicit Histogram(double largest);

  void add(std::span<const float> values);

  /// The magnitude that `percent` of the values do not exceed.
  double percentile(double percent) const;
  /// The magnitude up to which `levels` even steps keep the most of the distribution.
  double least_divergent(int64_t levels) const;

 private:
  double divergence(int64_t end, int64_t levels) const;

  double width_;
  std::vector<int64_t> counts_;
};

}  // namespace tenon::onnx
