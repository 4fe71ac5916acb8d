#pragma once

#include <chrono>
#include <vector>

namespace tenon::cli {

class Stopwatch {
 public:
  /// The time since it was made.
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;

  Clock::time_point start_ = Clock::now();
};

/// The value that `percent` of one or more samples lie below, interpolated between neighbours.
double percentile(std::vector<double> samples, double percent);

inline double median(std::vector<double> samples) { return percentile(std::move(samples), 50); }

}  // namespace tenon::cli
