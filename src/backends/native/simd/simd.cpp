#include "backends/native/simd/simd.hpp"

#include <hwy/targets.h>

#include <algorithm>
#include <cctype>

#include "core/settings.hpp"

namespace tenon::native {
namespace {

/// Better targets have lower bits, so all that beat one target are the bits below it.
int64_t targets_above_cap() {
  std::string cap(environment_variable("ONEDNN_MAX_CPU_ISA"));
  std::ranges::transform(cap, cap.begin(),
                         [](unsigned char letter) { return std::toupper(letter); });
  if (cap == "SSE41" || cap == "AVX") return HWY_SSE4 - 1;
  return cap.starts_with("AVX2") ? HWY_AVX2 - 1 : 0;
}

/// The name of one of the targets that Tenon is built for, as the CPU's makers spell it.
const char* name_of(int64_t target) {
  switch (target) {
    case HWY_AVX3: return "AVX-512";
    case HWY_NEON_WITHOUT_AES: return "NEON";
    case HWY_EMU128:
    case HWY_SCALAR: return "none";
    default: return hwy::TargetName(target);
  }
}

}  // namespace

std::string choose_simd_target() {
  static const char* const name = [] {
    if (const int64_t excluded = targets_above_cap()) hwy::DisableTargets(excluded);
    const int64_t supported = hwy::SupportedTargets();
    hwy::GetChosenTarget().Update(supported);
    const int64_t usable = supported & HWY_TARGETS;
    return name_of(usable & -usable);
  }();
  return name;
}

}  // namespace tenon::native
