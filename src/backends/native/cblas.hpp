#pragma once

// The build puts the header of the chosen CBLAS first on the include path under this name.
#include <cblas.h>

#include <string>

#include "core/parallel.hpp"

namespace tenon::native {

/// Surrounds each call of the BLAS. It keeps that on this thread, and throws OutOfMemory where the
/// BLAS would end the process for want of its working memory.
class BlasCall {
 public:
  BlasCall();
  BlasCall(const BlasCall&) = delete;
  BlasCall& operator=(const BlasCall&) = delete;
  ~BlasCall();

 private:
  SerialOpenMp serial_;
};

/// Names the CBLAS in use and its version, and for OpenBLAS its core and kind of threading.
std::string blas_description();

}  // namespace tenon::native
