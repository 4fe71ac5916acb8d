#pragma once

#include "backends/native/conv/direct/dense.hpp"

namespace tenon::native::direct {

/// Spreads a dense convolution over threads. A task is a band of pixels times one panel, or times
/// all panels if the weights are small.
class Schedule {
 public:
  Schedule(const Dense& dense, int threads);

  size_t scratch_bytes() const { return threads_ * thread_scratch_; }

  void run(const Dense::Operands& operands, Pixels<float> y, Pixels<const float> residual,
           void* scratch) const;

 private:
  Share pixels_of(int64_t task) const;
  Share panels_of(int64_t task) const;

  Dense dense_;
  int threads_;
  /// The weights stay in the second-level cache from band to band.
  bool is_resident_;
  int64_t bands_;
  int64_t groups_;
  int64_t together_ = 1;  ///< The panels of a task, for very few pixels.
  size_t thread_scratch_;
};

}  // namespace tenon::native::direct
