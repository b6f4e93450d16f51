#include "actor/placement_limits.h"

#include <sched.h>

#include <algorithm>
#include <fstream>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "peertrain/placement.h"

namespace peertrain {
namespace {

using Strings = std::vector<std::string>;

enum class Cgroups { kV1, kV2 };

Strings Lines(const std::string& path) {
  Strings lines;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) lines.push_back(line);
  return lines;
}

bool ListsCpu(const std::string& controllers) {
  return absl::StrContains("," + controllers + ",", ",cpu,");
}

// From lines such as "4:cpu,cpuacct:/jobs/7" (v1) and "0::/jobs/7" (v2).
std::optional<std::string> OwnGroup(const std::string& root, Cgroups version) {
  for (const std::string& line : Lines(root + "/proc/self/cgroup")) {
    const Strings fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() < 3) continue;
    if (version == Cgroups::kV2 ? fields[1].empty() : ListsCpu(fields[1])) return fields[2];
  }
  return std::nullopt;
}

// No limit is written as "max" in v2, which is no number, and as -1 in v1.
std::optional<double> QuotaIn(const std::string& folder, Cgroups version) {
  double quota = 0;
  double period = 0;
  if (version == Cgroups::kV2) {
    std::ifstream(folder + "/cpu.max") >> quota >> period;
  } else {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return quota / period;
}

// The way from the top of a mount down to `group`, such as "/7". A container's mount often starts
// at its own group; a group that the mount does not show is taken to be its top.
std::string PathBelow(const std::string& top, const std::string& group) {
  if (absl::StrContains(group + "/", "/../")) return "";
  if (top == "/") return group == "/" ? "" : group;
  return absl::StartsWith(group + "/", top + "/") ? group.substr(top.size()) : "";
}

std::string UnescapeMountField(const std::string& field) {
  return absl::StrReplaceAll(field, {{"\\040", " "}, {"\\011", "\t"}, {"\\134", "\\"}});
}

}  // namespace

std::vector<int> AffinityMask() {
  // The kernel refuses a mask shorter than its own, and one cpu_set_t holds only 1024 cores.
  std::vector<cpu_set_t> mask(64);
  const size_t bytes = mask.size() * sizeof(cpu_set_t);
  std::vector<int> cores;
  if (sched_getaffinity(0, bytes, mask.data()) != 0) return cores;
  for (int core = 0; core < 8 * bytes; ++core) {
    if (CPU_ISSET_S(core, bytes, mask.data())) cores.push_back(core);
  }
  return cores;
}

std::optional<double> CgroupCpuQuota(const std::string& root) {
  std::optional<double> tightest;
  // A line is "id parent device top mount-point options... - type source controllers".
  for (const std::string& line : Lines(root + "/proc/self/mountinfo")) {
    const Strings fields = absl::StrSplit(line, ' ');
    if (fields.size() < 10) continue;
    const std::string& type = fields[fields.size() - 3];
    if (type != "cgroup2" && !(type == "cgroup" && ListsCpu(fields.back()))) continue;
    const Cgroups version = type == "cgroup2" ? Cgroups::kV2 : Cgroups::kV1;
    const std::optional<std::string> group = OwnGroup(root, version);
    if (!group) continue;

    const std::string mount = root + UnescapeMountField(fields[4]);
    std::string path = PathBelow(UnescapeMountField(fields[3]), *group);
    while (true) {
      const std::optional<double> quota = QuotaIn(mount + path, version);
      if (quota && (!tightest || *quota < *tightest)) tightest = quota;
      const size_t slash = path.rfind('/');
      if (slash == std::string::npos) break;
      path.resize(slash);
    }
  }
  return tightest;
}

int UsableCores() {
  const auto cores = static_cast<double>(AffinityMask().size());
  // Rounded down: a thread that is throttled holds up all the others.
  return std::max(1, static_cast<int>(std::min(cores, CgroupCpuQuota("").value_or(cores))));
}

}  // namespace peertrain
