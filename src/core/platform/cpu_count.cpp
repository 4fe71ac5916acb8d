#include "core/platform/cpu_count.hpp"

#include <omp.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <fstream>

#include "core/shapes.hpp"

namespace tenon {
namespace {

struct Count {
  timespec tick;
  int cores;
};

constinit thread_local Count counted = {};

/// With OMP_PROC_BIND, OpenMP has narrowed even the main thread's mask, but knows the original.
[[gnu::noinline]] CpuSet cpus_in_places() {
  CpuSet cpus;
  std::array<int, CpuSet().size()> ids{};
  for (int place = 0; place < omp_get_num_places(); ++place) {
    omp_get_place_proc_ids(place, ids.data());
    for (int i = 0; i < omp_get_place_num_procs(place); ++i) cpus[ids[i]] = true;
  }
  return cpus;
}

CpuSet allowed_cpus() {
  if (omp_get_num_places() > 0) return cpus_in_places();
  std::array<cpu_set_t, CpuSet().size() / CPU_SETSIZE> mask{};
  const bool is_known = sched_getaffinity(0, sizeof(mask), mask.data()) == 0;
  int64_t left = is_known ? CPU_COUNT_S(sizeof(mask), mask.data()) : sysconf(_SC_NPROCESSORS_ONLN);
  CpuSet cpus;
  for (size_t cpu = 0; left > 0 && cpu < cpus.size(); ++cpu) {
    cpus[cpu] = !is_known || CPU_ISSET_S(cpu, sizeof(mask), mask.data());
    left -= cpus[cpu] ? 1 : 0;
  }
  return cpus;
}

/// Reads either version's files. "max" and -1 mean no limit, which gives 0.
int64_t quota_in(const std::string& folder) {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream(folder + "/cpu.max") >> quota >> period)) {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? ceil_div(quota, period) : 0;
}

}  // namespace

int cgroup_cpu_limit(const std::string& root) {
  int64_t limit = 0;
  std::ifstream groups(root + "/proc/self/cgroup");
  // Each line reads "id:controllers:path", and version 2 names no controller.
  for (std::string id, controllers, path; std::getline(groups, id, ':') &&
                                          std::getline(groups, controllers, ':') &&
                                          std::getline(groups, path);) {
    const bool has_cpu = ("," + controllers + ",").find(",cpu,") != std::string::npos;
    if (!controllers.empty() && !has_cpu) continue;
    const std::string mount = root + (has_cpu ? "/sys/fs/cgroup/cpu" : "/sys/fs/cgroup");
    while (true) {
      const int64_t quota = quota_in(mount + path);
      if (quota > 0 && (limit == 0 || quota < limit)) limit = quota;
      const size_t slash = path.rfind('/');
      if (slash == std::string::npos) break;
      path.resize(slash);
    }
  }
  return static_cast<int>(std::min<int64_t>(limit, INT32_MAX));
}

Topology::Topology(const std::string& root, int cpus) {
  for (int cpu = 0; cpu < std::min<int>(cpus, CpuSet().size()); ++cpu) {
    // The list reads like "2,34" or "4-5", so it starts with the core's first CPU.
    std::ifstream siblings(root + "/sys/devices/system/cpu/cpu" + std::to_string(cpu) +
                           "/topology/thread_siblings_list");
    int first = 0;
    core_of_.push_back(siblings >> first ? first : cpu);
  }
}

int Topology::cores_among(const CpuSet& cpus) const {
  CpuSet cores = cpus >> core_of_.size() << core_of_.size();
  for (size_t cpu = 0; cpu < core_of_.size(); ++cpu) {
    if (cpus[cpu]) cores[core_of_[cpu]] = true;
  }
  return static_cast<int>(cores.count());
}

int usable_cores() {
  timespec tick{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &tick);
  if (tick.tv_nsec != counted.tick.tv_nsec || tick.tv_sec != counted.tick.tv_sec) {
    static const int limit = cgroup_cpu_limit("");
    // Calls must still work while the process exits.
    static const auto& topology =
        *new Topology("", static_cast<int>(sysconf(_SC_NPROCESSORS_CONF)));
    const int cores = std::max(topology.cores_among(allowed_cpus()), 1);
    counted = {tick, limit > 0 ? std::min(cores, limit) : cores};
  }
  return counted.cores;
}

void recount_cpus() { counted = {}; }

int largest_team() { return omp_get_max_active_levels() > 0 ? omp_get_thread_limit() : 1; }

}  // namespace tenon
