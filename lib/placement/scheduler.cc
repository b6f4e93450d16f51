#include "placement/scheduler.h"

#include <unistd.h>

#include <algorithm>
#include <climits>
#include <numeric>

#include "absl/strings/escaping.h"
#include "base/status.h"
#include "placement/slurm_lists.h"
#include "placement/variables.h"

namespace peertrain {
namespace {

struct RankVariables {
  const char* workers;
  const char* rank;
  const char* local_workers;
  const char* local_rank;
};

absl::Status ReadRanks(const RankVariables& names, Scheduled& found) {
  ASSIGN_OR_RETURN(found.workers, NumberVariable(names.workers, 1, kMaxWorkers, 1));
  ASSIGN_OR_RETURN(found.rank, NumberVariable(names.rank, 0, found.workers - 1, 0));
  if (names.local_workers != nullptr) {
    ASSIGN_OR_RETURN(found.local_workers,
                     NumberVariable(names.local_workers, 1, found.workers, found.workers));
  }
  ASSIGN_OR_RETURN(found.local_rank,
                   NumberVariable(names.local_rank, 0, found.local_workers - 1, 0));
  return absl::OkStatus();
}

std::string ValuesOf(std::initializer_list<const char*> names) {
  std::string values;
  for (const char* name : names) absl::StrAppend(&values, Variable(name).value_or(""), " ");
  return values;
}

absl::StatusOr<Scheduled> ReadTorchrun() {
  Scheduled found{"torchrun", ValuesOf({"MASTER_ADDR", "MASTER_PORT", "TORCHELASTIC_RUN_ID"})};
  RETURN_IF_ERROR(ReadRanks({"WORLD_SIZE", "RANK", "LOCAL_WORLD_SIZE", "LOCAL_RANK"}, found));
  found.threads = UsableCores() / found.local_workers;
  return found;
}

absl::StatusOr<Scheduled> ReadOpenMpi() {
  // The second is random, and made for telling jobs apart.
  Scheduled found{"mpirun", ValuesOf({"PMIX_NAMESPACE", "OMPI_MCA_orte_precondition_transports"})};
  RETURN_IF_ERROR(ReadRanks({"OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK",
                             "OMPI_COMM_WORLD_LOCAL_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK"},
                            found));
  // A rank may be bound to cores of its own, to a socket that it shares, or not at all.
  const auto all_cores = static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN));
  found.threads = std::min(UsableCores(), all_cores / found.local_workers);
  return found;
}

// srun fills one node after another unless it is told otherwise.
std::vector<std::string> HostsOfSlurmRanks(const std::vector<int>& counts, int workers) {
  const std::vector<std::string> nodes =
      ExpandSlurmHosts(Variable("SLURM_STEP_NODELIST").value_or(""));
  if (nodes.size() != counts.size() || std::reduce(counts.begin(), counts.end(), 0L) != workers ||
      !Variable("SLURM_DISTRIBUTION").value_or("block").starts_with("block")) {
    return {};
  }
  std::vector<std::string> hosts;
  for (size_t node = 0; node < nodes.size(); ++node) {
    hosts.insert(hosts.end(), counts[node], nodes[node]);
  }
  return hosts;
}

absl::StatusOr<Scheduled> ReadSlurm() {
  Scheduled found{"srun", ValuesOf({"SLURM_CLUSTER_NAME", "SLURM_JOB_ID", "SLURM_STEP_ID",
                                    "SLURM_RESTART_COUNT"})};
  const std::string text = Variable("SLURM_STEP_TASKS_PER_NODE").value_or("");
  const std::vector<int> counts = ExpandSlurmCounts(text);
  if (counts.empty()) {
    return BadInput("SLURM_STEP_TASKS_PER_NODE is \"", absl::Utf8SafeCEscape(text),
                    "\", which is not as srun sets it");
  }
  ASSIGN_OR_RETURN(const int node,
                   NumberVariable("SLURM_NODEID", 0, static_cast<int>(counts.size()) - 1, 0));
  found.local_workers = counts[node];
  RETURN_IF_ERROR(
      ReadRanks({"SLURM_STEP_NUM_TASKS", "SLURM_PROCID", nullptr, "SLURM_LOCALID"}, found));
  // What a node has beyond this may differ between nodes, and all ranks must take the same.
  ASSIGN_OR_RETURN(found.threads, NumberVariable("SLURM_CPUS_PER_TASK", 1, INT_MAX, 1));
  found.has_own_gpu = Variable("SLURM_GPUS_PER_TASK").has_value();
  found.hosts = HostsOfSlurmRanks(counts, found.workers);
  return found;
}

}  // namespace

absl::StatusOr<std::optional<Scheduled>> FindScheduler() {
  const auto read = Variable("TORCHELASTIC_RUN_ID")    ? ReadTorchrun
                    : Variable("OMPI_COMM_WORLD_SIZE") ? ReadOpenMpi
                    : Variable("SLURM_STEP_NUM_TASKS") ? ReadSlurm
                                                       : nullptr;
  if (read == nullptr) return std::nullopt;
  ASSIGN_OR_RETURN(Scheduled found, read());
  found.threads = std::clamp(found.threads, 1, kMaxThreads);
  return found;
}

}  // namespace peertrain
