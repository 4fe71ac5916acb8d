#include "core/platform/machine.hpp"

#include <sys/auxv.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <sstream>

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

CacheSizes cache_sizes() {
#ifdef _SC_LEVEL3_CACHE_SIZE
  const auto size = [](int name) { return std::max<int64_t>(sysconf(name), 0); };
  return {size(_SC_LEVEL1_DCACHE_SIZE), size(_SC_LEVEL2_CACHE_SIZE), size(_SC_LEVEL3_CACHE_SIZE)};
#else
  return {};
#endif
}

uint64_t memory_bytes() {
  struct sysinfo machine{};
  if (sysinfo(&machine) != 0) return UINT64_MAX;
  return (uint64_t{machine.totalram} + machine.totalswap) * machine.mem_unit;
}

std::string cpu_name() { return cpu_field("model name", "CPU part"); }

std::string cpu_flags() { return cpu_field("flags", "Features"); }

#if defined(__aarch64__)
ArmFeatures arm_features() {
  return {(getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0, (getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0};
}
#endif

bool was_forked_without_exec() {
  constexpr unsigned forked_without_exec = 0x40;
  std::string status;
  std::getline(std::ifstream("/proc/self/stat"), status, '\0');
  // The kernel's flags are the seventh field after the program's name.
  std::istringstream fields(status.substr(status.rfind(')') + 1));
  std::string skipped;
  for (int field = 0; field < 6; ++field) fields >> skipped;
  unsigned flags = 0;
  fields >> flags;
  return (flags & forked_without_exec) != 0;
}

}  // namespace tenon
