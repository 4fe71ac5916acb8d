#pragma once

#include <string>

namespace tenon {

/// The CPUs in this thread's affinity mask, capped by the quota of the process's cgroup and its
/// ancestors. Asking the system costs as much as a small call, so an answer lasts a clock tick.
int usable_cpus();

/// Has the next `usable_cpus` on this thread ask the system.
void recount_cpus();

/// The whole CPUs that cgroup quotas allow, or 0 for no limit. `root` stands for "/".
int cgroup_cpu_limit(const std::string& root);

/// The largest team that OpenMP would start on this thread. oneDNN's kernels divide their work when
/// they are prepared, and leave some undone if they then get fewer threads.
int largest_team();

}  // namespace tenon
