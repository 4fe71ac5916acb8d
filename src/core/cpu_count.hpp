#pragma once

#include <string>

namespace tenon {

/// The CPUs in the affinity mask, capped by the quota of the process's cgroup and its ancestors.
int usable_cpus();

/// The whole CPUs that cgroup quotas allow, or 0 for no limit. `root` stands for "/".
int cgroup_cpu_limit(const std::string& root);

}  // namespace tenon
