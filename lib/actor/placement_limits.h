#pragma once

#include <optional>
#include <string>
#include <vector>

namespace peertrain {

// The cores that this process may run on; empty when that cannot be found out.
std::vector<int> AffinityMask();

// The tightest CPU quota, in cores, on this process's cgroup (v1 or v2) and its parents, if there
// is one. /proc and the cgroup mounts are looked for under `root`, which is empty outside tests.
std::optional<double> CgroupCpuQuota(const std::string& root);

}  // namespace peertrain
