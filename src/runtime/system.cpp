#include "tenon/system.hpp"

#include <fstream>

#include "runtime/registry.hpp"

namespace tenon {
namespace {

/// The value of the first line of /proc/cpuinfo with one of two keys, for x86 and for Arm.
std::string cpu_field(std::string_view key, std::string_view arm_key) {
  std::ifstream file("/proc/cpuinfo");
  for (std::string line; std::getline(file, line);) {
    const size_t colon = line.find(": ");
    if (colon != std::string::npos && (line.starts_with(key) || line.starts_with(arm_key))) {
      return line.substr(colon + 2);
    }
  }
  return "unknown";
}

}  // namespace

SystemInfo system_info() {
  SystemInfo info{.version = std::string(version()),
                  .cpu = cpu_field("model name", "CPU part"),
                  .threads = num_threads()};
  const std::string flags = " " + cpu_field("flags", "Features") + " ";
  for (const char* feature :
       {"sse4_1", "avx2", "fma", "f16c", "avx_vnni", "avx512f", "avx512bw", "avx512_vnni",
        "avx512_bf16", "avx512_fp16", "amx_bf16", "amx_int8", "asimd", "asimddp", "bf16", "sve"}) {
    if (flags.find(text(" ", feature, " ")) != std::string::npos) {
      info.cpu_features.emplace_back(feature);
    }
  }
  for (const auto describe : Registry::instance().hooks.describe) describe(info);
  return info;
}

std::string to_string(const SystemInfo& info) {
  const auto in_hardware = [](bool fast) { return fast ? "in hardware" : "not in hardware"; };
  return listed({"Tenon     " + info.version, "CPU       " + info.cpu,
                 "Features  " + listed(info.cpu_features, " "), text("Threads   ", info.threads),
                 "oneDNN    " + (info.onednn.empty() ? "not in this build" : info.onednn),
                 "BLAS      " + info.blas, "Vectors   " + info.simd,
                 text("bf16      ", in_hardware(info.fast_bf16)),
                 text("int8      ", in_hardware(info.fast_int8), "\n")},
                "\n");
}

}  // namespace tenon
