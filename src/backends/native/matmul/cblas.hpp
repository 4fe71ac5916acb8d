#pragma once

// The build puts the header of the chosen CBLAS first on the include path under this name.
#include <cblas.h>

#include <string>

#include "backends/native/matmul/blas_call.hpp"

namespace tenon::native {

/// Names the CBLAS in use and its version, and for OpenBLAS its core and kind of threading.
std::string blas_description();

}  // namespace tenon::native
