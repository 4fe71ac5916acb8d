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

}  // namespace
}  // namespace tenon::testing
