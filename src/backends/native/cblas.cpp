#include "backends/native/cblas.hpp"

#include <array>
#include <sstream>

namespace tenon::native {

#if defined(TENON_BLAS_MKL)

std::string blas_description() {
  std::array<char, 256> text{};
  mkl_get_version_string(text.data(), text.size() - 1);
  const std::string padded = text.data();
  return padded.substr(0, padded.find_last_not_of(' ') + 1);
}

#elif defined(TENON_BLAS_BLIS)

extern "C" const char* bli_info_get_version_str();

std::string blas_description() { return std::string("BLIS ") + bli_info_get_version_str(); }

#elif defined(TENON_BLAS_GENERIC)

std::string blas_description() { return "generic CBLAS"; }

#else

namespace {

const char* threading() {
  switch (openblas_get_parallel()) {
    case OPENBLAS_OPENMP: return "OpenMP";
    case OPENBLAS_SEQUENTIAL: return "sequential";
    default: return "pthreads: not suitable, its threads compete with OpenMP's";
  }
}

}  // namespace

std::string blas_description() {
  std::string name;
  std::string version;
  std::istringstream(openblas_get_config()) >> name >> version;
  return name + " " + version + " (core " + openblas_get_corename() + ", " + threading() + ")";
}

#endif

}  // namespace tenon::native
