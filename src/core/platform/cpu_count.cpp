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
  int cpus;
};

constinit thread_local Count counted = {};

int cpus_in_affinity_mask() {
  // With OMP_PROC_BIND, OpenMP has narrowed even the main thread's mask, but knows the original.
  if (omp_get_num_places() > 0) return omp_get_num_procs();
  std::array<cpu_set_t, 8> mask{};
  if (sched_getaffinity(0, sizeof(mask), mask.data()) != 0) {
    return static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN));
  }
  return CPU_COUNT_S(sizeof(mask), mask.data());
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

int usable_cpus() {
  timespec tick{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &tick);
  if (tick.tv_nsec != counted.tick.tv_nsec || tick.tv_sec != counted.tick.tv_sec) {
    static const int limit = cgroup_cpu_limit("");
    const int cpus = std::max(cpus_in_affinity_mask(), 1);
    counted = {tick, limit > 0 ? std::min(cpus, limit) : cpus};
  }
  return counted.cpus;
}

void recount_cpus() { counted = {}; }

int largest_team() { return omp_get_max_active_levels() > 0 ? omp_get_thread_limit() : 1; }

}  // namespace tenon
