#include "peertrain/placement.h"

#include <sched.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <string>

#include "actor/placement_limits.h"
#include "support/test.h"

namespace peertrain {
namespace {

using test::CheckBadInput;
using test::Unwrap;
using Pairs = std::map<std::string, std::string>;

// The quota under a root that holds just these files; 0 when there is none.
double QuotaWith(const Pairs& files) {
  std::string root = std::filesystem::temp_directory_path() / "peertrain-cgroup-XXXXXX";
  REQUIRE(mkdtemp(root.data()) != nullptr);
  for (const auto& [name, text] : files) {
    const std::filesystem::path path = root + name;
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path) << text << "\n";
  }
  const double quota = CgroupCpuQuota(root).value_or(0);
  std::filesystem::remove_all(root);
  return quota;
}

absl::StatusOr<Placement> PlacementWith(const Pairs& variables) {
  const auto clear = [] {
    for (const std::string name :
         {"COORDINATOR", "RANK", "WORKERS", "THREADS", "GPUS", "LOCAL_RANK", "LOCAL_WORKERS",
          "SHARED_MEMORY", "CREDENTIALS", "INSECURE", "HEARTBEAT", "ARRIVAL", "THREADS_BY_DEFAULT",
          "SERVE", "INTERFACE", "PORT_RANGE", "JOIN_TIMEOUT", "TRACE"}) {
      unsetenv(("PEERTRAIN_" + name).c_str());
    }
  };
  clear();
  for (const auto& [name, value] : variables)
    setenv(("PEERTRAIN_" + name).c_str(), value.c_str(), 1);
  absl::StatusOr<Placement> placement = Placement::FromEnvironment();
  clear();
  return placement;
}

TEST_CASE("A cgroup v2 quota is the tightest of the group's and its parents'") {
  Pairs files = {
      {"/proc/self/cgroup", "0::/jobs/7"},
      {"/proc/self/mountinfo", "30 24 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw"},
      {"/sys/fs/cgroup/jobs/7/cpu.max", "max 100000"},
      {"/sys/fs/cgroup/other/cpu.max", "10000 100000"}};
  CHECK(QuotaWith(files) == 0);
  files["/sys/fs/cgroup/jobs/cpu.max"] = "250000 100000";
  CHECK(QuotaWith(files) == 2.5);
  files["/sys/fs/cgroup/jobs/7/cpu.max"] = "400000 100000";
  CHECK(QuotaWith(files) == 2.5);
  files["/sys/fs/cgroup/jobs/7/cpu.max"] = "25000 50000";
  CHECK(QuotaWith(files) == 0.5);
}

TEST_CASE("A cgroup v1 quota is found under a container's mount, which starts at its own group") {
  Pairs files = {{"/proc/self/cgroup", "5:cpuset:/elsewhere\n4:cpu,cpuacct:/docker/ab/job\n0::/"},
                 {"/proc/self/mountinfo",
                  "31 24 0:27 / /cg/set rw - cgroup cgroup rw,cpuset\n"
                  "32 24 0:28 /docker/ab /cg/my\\040cpu rw - cgroup cgroup rw,cpu,cpuacct"},
                 {"/cg/my cpu/cpu.cfs_quota_us", "-1"},
                 {"/cg/my cpu/cpu.cfs_period_us", "100000"},
                 {"/cg/my cpu/job/cpu.cfs_quota_us", "-1"},
                 {"/cg/my cpu/job/cpu.cfs_period_us", "100000"}};
  CHECK(QuotaWith(files) == 0);
  files["/cg/my cpu/cpu.cfs_quota_us"] = "300000";
  CHECK(QuotaWith(files) == 3);
  files["/cg/my cpu/job/cpu.cfs_quota_us"] = "200000";
  CHECK(QuotaWith(files) == 2);
}

TEST_CASE("Missing or damaged cgroup files mean no quota") {
  CHECK(QuotaWith({}) == 0);
  CHECK(QuotaWith({{"/proc/self/cgroup", "nonsense\n0::/"},
                   {"/proc/self/mountinfo", "short line\n30 24 0:26 / /cg rw - cgroup2 none rw"},
                   {"/cg/cpu.max", "100000 0"}}) == 0);
}

TEST_CASE("The affinity mask bounds the usable cores") {
  cpu_set_t before;
  REQUIRE(sched_getaffinity(0, sizeof before, &before) == 0);
  cpu_set_t one{};
  CPU_SET(sched_getcpu(), &one);
  REQUIRE(sched_setaffinity(0, sizeof one, &one) == 0);
  CHECK(UsableCores() == 1);
  REQUIRE(sched_setaffinity(0, sizeof before, &before) == 0);
}

TEST_CASE("A placement comes from the environment") {
  const Placement alone = Unwrap(PlacementWith({}));
  CHECK(alone.coordinator.empty());
  CHECK(alone.workers == 1);
  CHECK(alone.threads == UsableCores());

  Pairs variables = {{"COORDINATOR", "127.0.0.1:9"}, {"RANK", "3"}, {"WORKERS", "4096"}};
  const Placement crowded = Unwrap(PlacementWith(variables));
  CHECK(crowded.coordinator == "127.0.0.1:9");
  CHECK(crowded.rank == 3);
  CHECK(crowded.threads == 1);
  variables["THREADS"] = "5";
  CHECK(Unwrap(PlacementWith(variables)).threads == 5);
}

TEST_CASE("All workers are taken to be on one host, unless the environment says otherwise") {
  Pairs variables = {{"COORDINATOR", "127.0.0.1:9"}, {"RANK", "5"}, {"WORKERS", "8"}};
  const Placement together = Unwrap(PlacementWith(variables));
  CHECK(together.local_rank == 5);
  CHECK(together.local_workers == 8);
  CHECK(together.gpus.empty());

  variables["LOCAL_WORKERS"] = "4";
  CheckBadInput(PlacementWith(variables), "PEERTRAIN_LOCAL_RANK is not set");
  variables["LOCAL_RANK"] = "4";
  CheckBadInput(PlacementWith(variables), "from 0 to 3");
  variables["LOCAL_RANK"] = "1";
  variables["GPUS"] = "0,2";
  const Placement apart = Unwrap(PlacementWith(variables));
  CHECK(apart.local_rank == 1);
  CHECK(apart.local_workers == 4);
  CHECK(apart.gpus == "0,2");
}

TEST_CASE("Access, the heartbeat and the way of arrival come from the environment") {
  Pairs variables = {{"COORDINATOR", "127.0.0.1:9"}, {"RANK", "0"}, {"WORKERS", "1"}};
  const Placement usual = Unwrap(PlacementWith(variables));
  CHECK(usual.credentials.empty());
  CHECK_FALSE(usual.insecure);
  CHECK(usual.heartbeat.count() == 5000);
  CHECK(usual.arrival == Arrival::kFounder);

  variables.insert(
      {{"CREDENTIALS", "a b"}, {"INSECURE", "1"}, {"HEARTBEAT", "0.29"}, {"ARRIVAL", "extra"}});
  const Placement chosen = Unwrap(PlacementWith(variables));
  CHECK(chosen.credentials == "a b");
  CHECK(chosen.insecure);
  CHECK(chosen.heartbeat.count() == 290);
  CHECK(chosen.arrival == Arrival::kExtra);
  variables["ARRIVAL"] = "replacement";
  CHECK(Unwrap(PlacementWith(variables)).arrival == Arrival::kReplacement);
}

TEST_CASE("The interface, the ports and the time to join come from the environment") {
  CHECK_FALSE(Unwrap(PlacementWith({})).join_timeout);
  const Placement chosen = Unwrap(PlacementWith(
      {{"INTERFACE", "ib0,eth0"}, {"PORT_RANGE", "7000-7009"}, {"JOIN_TIMEOUT", "1.5"}}));
  CHECK(chosen.interface == "ib0,eth0");
  CHECK(chosen.ports.first == 7000);
  CHECK(chosen.ports.last == 7009);
  CHECK(chosen.join_timeout == std::chrono::milliseconds(1500));
  for (const char* range : {"7000", "9-8", "0-8", "8-65536", "1-2-3"}) {
    CheckBadInput(PlacementWith({{"PORT_RANGE", range}}), "such as 7000-7100");
  }
}

TEST_CASE("A worker that is alone has no coordinator to serve or to trace") {
  CheckBadInput(PlacementWith({{"SERVE", "1"}}), "set PEERTRAIN_COORDINATOR to rank 0's host");
  CheckBadInput(PlacementWith({{"TRACE", "trace.json"}}), "PEERTRAIN_TRACE is set");
}

TEST_CASE("Threads are by default unless they are set, and not marked as a default") {
  CHECK(Unwrap(PlacementWith({})).threads_by_default);
  CHECK_FALSE(Unwrap(PlacementWith({{"THREADS", "2"}})).threads_by_default);
  CHECK(Unwrap(PlacementWith({{"THREADS", "2"}, {"THREADS_BY_DEFAULT", "1"}})).threads_by_default);
}

TEST_CASE("A variable that is malformed or missing is named") {
  const auto with = [](const std::string& name, const std::string& value) {
    Pairs variables = {{"COORDINATOR", "127.0.0.1:9"}, {"RANK", "1"}, {"WORKERS", "2"}};
    variables[name] = value;
    return PlacementWith(variables);
  };
  for (const std::string name : {"COORDINATOR", "RANK", "WORKERS"}) {
    CheckBadInput(with(name, ""), "PEERTRAIN_" + name + " is not set");
    CheckBadInput(with(name, "two"), "PEERTRAIN_" + name + " is \"two\"");
  }
  CheckBadInput(with("RANK", "2"), "from 0 to 1");
  CheckBadInput(with("THREADS", "0"), "PEERTRAIN_THREADS");
  CheckBadInput(with("LOCAL_WORKERS", "3"), "PEERTRAIN_LOCAL_WORKERS");
  CheckBadInput(with("GPUS", "0;1"), "in PEERTRAIN_GPUS");
  for (const std::string name :
       {"INSECURE", "HEARTBEAT", "ARRIVAL", "THREADS_BY_DEFAULT", "SERVE", "JOIN_TIMEOUT"}) {
    CheckBadInput(with(name, "yes"), "PEERTRAIN_" + name + " is \"yes\"");
  }
  for (const char* seconds : {"0.09", "-1", "nan", "inf", "5s"}) {
    CheckBadInput(with("HEARTBEAT", seconds), "seconds from 0.1");
  }
  CheckBadInput(PlacementWith({{"ARRIVAL", "extra"}}), "PEERTRAIN_COORDINATOR is not set");
}

}  // namespace
}  // namespace peertrain
