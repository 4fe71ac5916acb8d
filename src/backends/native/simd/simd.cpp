#include "backends/native/simd/simd.hpp"

#include <hwy/targets.h>

#include <algorithm>
#include <cctype>

#include "core/platform/machine.hpp"
#include "core/settings.hpp"

namespace tenon::native {
namespace {

/// The variable's value in capitals, as oneDNN reads it.
std::string cap() {
  std::string name(environment_variable("ONEDNN_MAX_CPU_ISA"));
  std::ranges::transform(name, name.begin(),
                         [](unsigned char letter) { return std::toupper(letter); });
  return name;
}

/// Better targets have lower bits, so all that beat one target are the bits below it.
int64_t targets_above(const std::string& cap) {
  if (cap == "SSE41" || cap == "AVX") return HWY_SSE4 - 1;
  return cap.starts_with("AVX2") ? HWY_AVX2 - 1 : 0;
}

}  // namespace

Cpu::Vectors choose_simd_target() {
  static const int64_t target = [] {
    if (const int64_t excluded = targets_above(cap())) hwy::DisableTargets(excluded);
    const int64_t supported = hwy::SupportedTargets();
    hwy::GetChosenTarget().Update(supported);
    const int64_t usable = supported & HWY_TARGETS;
    return usable & -usable;
  }();
  switch (target) {
    case HWY_AVX3: return Cpu::Vectors::avx512;
    case HWY_AVX2: return Cpu::Vectors::avx2;
    case HWY_SSE2: return Cpu::Vectors::sse2;
    case HWY_NEON_WITHOUT_AES: return Cpu::Vectors::neon;
    default: return Cpu::Vectors::none;
  }
}

void examine_cpu(Cpu& found) {
  found.vectors = choose_simd_target();
#if defined(__x86_64__)
  found.native_vnni = found.vectors == Cpu::Vectors::avx512 && cap() != "AVX512_CORE" &&
                      __builtin_cpu_supports("avx512vnni");
  found.pairs_terms = found.vectors == Cpu::Vectors::avx512 && __builtin_cpu_is("amd");
  found.shares_broadcasts = !__builtin_cpu_is("amdfam19h");
#else
  const ArmFeatures features = arm_features();
  found.dotprod = features.dotprod;
  found.i8mm = features.i8mm;
#endif
}

}  // namespace tenon::native
