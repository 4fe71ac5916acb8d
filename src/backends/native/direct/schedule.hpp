#pragma once

#include "backends/native/direct/dense.hpp"

namespace tenon::native::direct {

/// Spreads a dense convolution over threads, as bands of pixels times groups of panels.
class Schedule {
 public:
  Schedule(const Dense& dense, int threads);

  size_t scratch_bytes() const { return threads_ * thread_scratch_; }

  void run(const Dense::Operands& operands, Pixels<float> y, Pixels<const float> residual,
           void* scratch) const;

 private:
  Dense dense_;
  int threads_;
  int64_t bands_;
  int64_t groups_ = 1;
  size_t thread_scratch_;
};

}  // namespace tenon::native::direct
