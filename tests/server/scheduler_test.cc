#include "placement/scheduler.h"

#include <cstdlib>
#include <map>
#include <string>
#include <vector>

#include "peertrain/placement.h"
#include "placement/slurm_lists.h"
#include "support/test.h"

namespace peertrain {
namespace {

using test::CheckBadInput;
using test::Unwrap;
using EngineVariables = std::map<std::string, std::string>;
using HostNames = std::vector<std::string>;

template <typename Read>
auto ReadUnder(const EngineVariables& variables, Read read) {
  for (const auto& [name, value] : variables) setenv(name.c_str(), value.c_str(), 1);
  auto result = read();
  for (const auto& [name, value] : variables) unsetenv(name.c_str());
  return result;
}

Scheduled ScheduledBy(const EngineVariables& variables) {
  return Unwrap(ReadUnder(variables, FindScheduler)).value_or(Scheduled());
}

EngineVariables Amended(EngineVariables base, EngineVariables changes) {
  changes.merge(base);
  return changes;
}

// Each is rank 3 of 5, and the second of 2 on its host.

EngineVariables Srun(const EngineVariables& changes = {}) {
  return Amended({{"SLURM_JOB_ID", "70"},
                  {"SLURM_STEP_ID", "0"},
                  {"SLURM_STEP_NUM_TASKS", "5"},
                  {"SLURM_PROCID", "3"},
                  {"SLURM_STEP_TASKS_PER_NODE", "2(x2),1"},
                  {"SLURM_STEP_NODELIST", "n[1-3]"},
                  {"SLURM_NODEID", "1"},
                  {"SLURM_LOCALID", "1"}},
                 changes);
}

EngineVariables Mpirun() {
  return {{"OMPI_COMM_WORLD_SIZE", "5"},
          {"OMPI_COMM_WORLD_RANK", "3"},
          {"OMPI_COMM_WORLD_LOCAL_SIZE", "2"},
          {"OMPI_COMM_WORLD_LOCAL_RANK", "1"}};
}

EngineVariables Torchrun() {
  return {{"TORCHELASTIC_RUN_ID", "none"},
          {"WORLD_SIZE", "5"},
          {"RANK", "3"},
          {"LOCAL_WORLD_SIZE", "2"},
          {"LOCAL_RANK", "1"}};
}

TEST_CASE("Each engine's variables give the rank and the place on the host") {
  const std::map<std::string, EngineVariables> engines = {
      {"srun", Srun()}, {"mpirun", Mpirun()}, {"torchrun", Torchrun()}};
  for (const auto& [engine, variables] : engines) {
    const Scheduled found = ScheduledBy(variables);
    CHECK(found.engine == engine);
    CHECK(std::vector{found.rank, found.workers, found.local_rank, found.local_workers} ==
          std::vector{3, 5, 1, 2});
  }
}

TEST_CASE("A batch script and a stray RANK are under no engine, and the inner engine counts") {
  CHECK(ScheduledBy({{"SLURM_NTASKS", "4"}, {"SLURM_PROCID", "0"}}).engine.empty());
  CHECK(ScheduledBy({{"WORLD_SIZE", "4"}, {"RANK", "1"}}).engine.empty());
  CHECK(ScheduledBy(Srun(Mpirun())).engine == "mpirun");
  CHECK(ScheduledBy(Srun(Torchrun())).engine == "torchrun");
}

TEST_CASE("A Slurm job's name is the same on its ranks, and another in each step and restart") {
  const std::string job = ScheduledBy(Srun()).job;
  CHECK(ScheduledBy(Srun({{"SLURM_PROCID", "2"}, {"SLURM_LOCALID", "0"}})).job == job);
  for (const char* name : {"SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_RESTART_COUNT"}) {
    CHECK(ScheduledBy(Srun({{name, "1"}})).job != job);
  }
}

TEST_CASE("Slurm's ranks have known hosts only where it fills one node after another") {
  CHECK(ScheduledBy(Srun()).hosts == HostNames{"n1", "n1", "n2", "n2", "n3"});
  CHECK(ScheduledBy(Srun({{"SLURM_DISTRIBUTION", "cyclic"}})).hosts.empty());
  CHECK(ScheduledBy(Srun({{"SLURM_STEP_NODELIST", "n[1-2]"}})).hosts.empty());
}

TEST_CASE("Slurm's lists are expanded") {
  CHECK(ExpandSlurmCounts("2(x3),1") == std::vector{2, 2, 2, 1});
  CHECK(ExpandSlurmHosts("gpu[08-10,12],big") ==
        HostNames{"gpu08", "gpu09", "gpu10", "gpu12", "big"});
  CHECK(ExpandSlurmHosts("r[1-2]n[9-10]-ib") ==
        HostNames{"r1n9-ib", "r1n10-ib", "r2n9-ib", "r2n10-ib"});
  for (const char* text : {"", "0", "2,", "2(x0)", "2(x9999999)", "two"}) {
    CHECK(ExpandSlurmCounts(text).empty());
  }
  for (const char* text : {"", "a,", "a[1", "a[]", "a[3-1]", "a[x]", "a[0-2147483647]"}) {
    CHECK(ExpandSlurmHosts(text).empty());
  }
}

TEST_CASE("An engine's variable that is malformed is named") {
  for (const std::string name : {"SLURM_PROCID", "SLURM_NODEID", "SLURM_LOCALID"}) {
    CheckBadInput(ReadUnder(Srun({{name, "5"}}), FindScheduler), name + " is \"5\"");
  }
  CheckBadInput(ReadUnder(Srun({{"SLURM_STEP_TASKS_PER_NODE", "x"}}), FindScheduler),
                "SLURM_STEP_TASKS_PER_NODE is \"x\"");
}

TEST_CASE("A placement follows the engine, unless peertrain's own variables are set") {
  const auto placed = [](const EngineVariables& changes) {
    const EngineVariables at_server = {{"PEERTRAIN_SERVE", "0"},
                                       {"PEERTRAIN_COORDINATOR", "127.0.0.1:9"}};
    return ReadUnder(Srun(Amended(at_server, changes)), Placement::FromEnvironment);
  };
  const Placement usual = Unwrap(placed({}));
  CHECK(std::vector{usual.rank, usual.workers, usual.local_rank, usual.local_workers} ==
        std::vector{3, 5, 1, 2});
  CHECK(usual.threads == 1);
  CHECK_FALSE(usual.served_by_rank_zero);
  CHECK(Unwrap(placed({{"SLURM_CPUS_PER_TASK", "6"}})).threads == 6);

  const Placement own_gpu = Unwrap(placed({{"SLURM_GPUS_PER_TASK", "1"}}));
  CHECK(std::vector{own_gpu.local_rank, own_gpu.local_workers} == std::vector{0, 1});
  CHECK(Unwrap(placed({{"PEERTRAIN_WORKERS", "2"}, {"PEERTRAIN_RANK", "0"}})).workers == 2);
  CheckBadInput(placed({{"PEERTRAIN_COORDINATOR", ""}}), "PEERTRAIN_SERVE is 0");
}

TEST_CASE("The only task of a step is a job of its own") {
  const EngineVariables one = {{"SLURM_STEP_NUM_TASKS", "1"}, {"SLURM_STEP_TASKS_PER_NODE", "1"}};
  CHECK(Unwrap(ReadUnder(one, Placement::FromEnvironment)).coordinator.empty());
}

}  // namespace
}  // namespace peertrain
