#include "tenon/system.hpp"

#include "core/platform/machine.hpp"
#include "runtime/dispatch/cpu.hpp"
#include "runtime/dispatch/registry.hpp"

namespace tenon {

SystemInfo system_info() {
  SystemInfo info{.version = std::string(version()), .cpu = cpu_name(), .threads = num_threads()};
  const std::string flags = " " + cpu_flags() + " ";
  for (const char* feature : {"sse4_1", "avx2", "fma", "f16c", "avx_vnni", "avx512f", "avx512bw",
                              "avx512_vnni", "avx512_bf16", "avx512_fp16", "amx_bf16", "amx_int8",
                              "asimd", "asimddp", "i8mm", "bf16", "sve"}) {
    if (flags.find(text(" ", feature, " ")) != std::string::npos) {
      info.cpu_features.emplace_back(feature);
    }
  }
  // In the order of Cpu::Vectors, as the makers spell them.
  constexpr NameList vectors = "none SSE2 NEON AVX2 AVX-512";
  info.simd = vectors[static_cast<size_t>(cpu().vectors)];
  info.fast_bf16 = cpu().bf16;
  info.fast_int8 = cpu().vnni || cpu().dotprod;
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
