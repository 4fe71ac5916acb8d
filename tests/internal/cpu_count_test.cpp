#include "core/platform/cpu_count.hpp"
#include "support/support.hpp"
#include "tenon/tenon.hpp"

namespace tenon::testing {
namespace {

TEST(CpuCount, FollowsTheQuotaOfCgroupVersion2) {
  const TemporaryFolder root;
  EXPECT_EQ(cgroup_cpu_limit(root.path()), 0);
  root.write("proc/self/cgroup", "0::/pods/job\n");
  root.write("sys/fs/cgroup/pods/job/cpu.max", "max 100000\n");
  EXPECT_EQ(cgroup_cpu_limit(root.path()), 0);
  root.write("sys/fs/cgroup/pods/job/cpu.max", "350000 100000\n");
  EXPECT_EQ(cgroup_cpu_limit(root.path()), 4);
  root.write("sys/fs/cgroup/pods/cpu.max", "200000 100000\n");
  EXPECT_EQ(cgroup_cpu_limit(root.path()), 2) << "an ancestor's quota binds too";
}

TEST(CpuCount, FollowsTheQuotaOfCgroupVersion1) {
  const TemporaryFolder root;
  // A container sees its own group at the root of the mount, whatever its path.
  root.write("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/abc\n");
  root.write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(cgroup_cpu_limit(root.path()), 0);
  root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "200000\n");
  EXPECT_EQ(cgroup_cpu_limit(root.path()), 2);
}

TEST(CpuCount, CountsTheThreadsOfOneCoreOnce) {
  const TemporaryFolder root;
  // Two cores that are numbered as on a server, one as on a laptop, and one with a single thread.
  const std::vector<std::string> siblings = {"0,2", "1,3", "0,2", "1,3", "4-5", "4-5", "6"};
  for (size_t cpu = 0; cpu < siblings.size(); ++cpu) {
    root.write(
        "sys/devices/system/cpu/cpu" + std::to_string(cpu) + "/topology/thread_siblings_list",
        siblings[cpu] + "\n");
  }
  const Topology topology(root.path(), 9);
  EXPECT_EQ(topology.cores_among(0b1111111), 4);
  EXPECT_EQ(topology.cores_among(0b101), 1);
  EXPECT_EQ(topology.cores_among(0b101100), 3) << "a core's second thread stands for it";
  EXPECT_EQ(topology.cores_among(0b1000110000000), 3) << "a CPU that is not described is a core";
}

}  // namespace
}  // namespace tenon::testing
