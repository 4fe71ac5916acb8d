#include "runtime/dispatch/cpu.hpp"

#include <algorithm>
#include <atomic>

#include "core/platform/machine.hpp"
#include "runtime/dispatch/registry.hpp"

namespace tenon {
namespace {

constinit std::atomic<const Cpu*> pretended = nullptr;

}  // namespace

int64_t Cpu::cache_share(double share) const {
  // The shares were fitted on a cache of this size. Filling more than half of a larger one gains
  // nothing on Zen 4, and the rest serves the core's other thread.
  constexpr int64_t fitted = 512 << 10;
  const int64_t usable = std::max(std::min(second_cache, fitted), second_cache / 2);
  return static_cast<int64_t>(share * static_cast<double>(usable));
}

const Cpu& cpu() {
  if (const Cpu* const description = pretended) return *description;
  static const Cpu real = [] {
    Cpu found;
#if defined(__x86_64__)
    found.is_intel = __builtin_cpu_is("intel");
#endif
    const CacheSizes caches = cache_sizes();
    if (caches.first > 0) found.first_cache = caches.first;
    if (caches.second > 0) found.second_cache = caches.second;
    if (caches.last > 0) found.shared_cache = std::min(found.shared_cache, caches.last);
    for (const auto examine : Registry::instance().hooks.examine_cpu) examine(found);
    return found;
  }();
  return real;
}

PretendedCpu::PretendedCpu(const Cpu& description)
    : description_(description), previous_(pretended.exchange(&description_)) {}

PretendedCpu::~PretendedCpu() { pretended = previous_; }

}  // namespace tenon
