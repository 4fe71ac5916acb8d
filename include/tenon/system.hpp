#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tenon/export.hpp"

namespace tenon {

/// The machine and the libraries that Tenon runs on.
struct SystemInfo {
  std::string version;
  std::string cpu;
  std::vector<std::string> cpu_features;  ///< Those that matter for speed, as Linux names them.
  int threads = 0;                        ///< The number that a call would use.
  std::string onednn;      ///< Version and instruction set; empty in a build without.
  std::string blas;        ///< Name, version and core.
  std::string simd;        ///< The instruction set of the native kernels.
  bool fast_bf16 = false;  ///< Whether bf16 arithmetic runs in hardware.
  bool fast_int8 = false;  ///< Whether int8 dot products run in hardware.
};

TENON_API SystemInfo system_info();

/// One line per field.
TENON_API std::string to_string(const SystemInfo& info);

/// Tenon's version, as in "0.1.0".
TENON_API std::string_view version();

}  // namespace tenon
