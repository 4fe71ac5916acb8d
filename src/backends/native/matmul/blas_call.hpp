#pragma once

#include "core/parallel.hpp"

namespace tenon::native {

/// Surrounds each call of the BLAS or of LAPACK. It keeps that on this thread, and sees to its
/// working memory, for want of which it would end the process.
class BlasCall {
 public:
  BlasCall();
  BlasCall(const BlasCall&) = delete;
  BlasCall& operator=(const BlasCall&) = delete;
  ~BlasCall();

  /// If false, the BLAS must not be called.
  bool has_room() const { return has_room_; }

 private:
  bool has_room_ = true;
  SerialOpenMp serial_;
};

}  // namespace tenon::native
