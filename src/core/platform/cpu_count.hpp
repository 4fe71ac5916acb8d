#pragma once

#include <bitset>
#include <string>
#include <vector>

namespace tenon {

/// CPUs by their numbers, of which Linux has at most this many.
using CpuSet = std::bitset<8192>;

/// Which CPUs are hardware threads of one core. Those share its multipliers and its caches.
class Topology {
 public:
  /// Reads about the first `cpus`. `root` stands for "/". A CPU that is not described is a core.
  Topology(const std::string& root, int cpus);

  int cores_among(const CpuSet& cpus) const;

 private:
  std::vector<int> core_of_;
};

/// The cores in this thread's affinity mask, capped by the quota of the process's cgroup and its
/// ancestors. Asking the system costs as much as a small call, so an answer lasts a clock tick.
int usable_cores();

/// Has the next `usable_cores` on this thread ask the system.
void recount_cpus();

/// The whole CPUs that cgroup quotas allow, or 0 for no limit. `root` stands for "/".
int cgroup_cpu_limit(const std::string& root);

/// The largest team that OpenMP would start on this thread. oneDNN's kernels divide their work when
/// they are prepared, and leave some undone if they then get fewer threads.
int largest_team();

}  // namespace tenon
