#include "backends/native/simd.hpp"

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

}  // namespace

std::string choose_simd_target() {
  static const char* const name = [] {
    if (const int64_t excluded = targets_above_cap()) hwy::DisableTargets(excluded);
    const int64_t supported = hwy::SupportedTargets();
    hwy::GetChosenTarget().Update(supported);
    const int64_t usable = supported & HWY_TARGETS;
    return hwy::TargetName(usable & -usable);
  }();
  return name;
}

}  // namespace tenon::native
