#include "launch/worker_setup.h"

#include <algorithm>
#include <chrono>
#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "launch/console.h"
#include "launch/lines.h"
#include "peertrain/placement.h"

namespace peertrain::server {
namespace {

std::string ColumnsAfterPrefix(int workers) {
  const int columns = TerminalColumns(Stream::kOut);
  const int prefix = static_cast<int>(RankPrefix(workers - 1).size());
  return columns > 0 ? absl::StrCat(std::max(1, columns - prefix)) : "";
}

std::string InSeconds(std::chrono::duration<double> time) {
  return absl::StrFormat("%.8g", time.count());
}

}  // namespace

WorkerSetup SetUpWorkers(const Plan& plan, const std::string& coordinator,
                         const std::string& credentials_file) {
  const PortRange& ports = plan.job.ports;
  WorkerSetup setup{.command = plan.command};
  setup.variables = {
      {"PEERTRAIN_COORDINATOR", coordinator},
      {"PEERTRAIN_CREDENTIALS", credentials_file},
      {"PEERTRAIN_INSECURE", plan.job.insecure ? "1" : ""},
      {"PEERTRAIN_HEARTBEAT", InSeconds(plan.job.heartbeat.value_or(kDefaultHeartbeat))},
      {"PEERTRAIN_JOIN_TIMEOUT", plan.join_timeout ? InSeconds(*plan.join_timeout) : ""},
      {"PEERTRAIN_INTERFACE", plan.job.interface},
      {"PEERTRAIN_PORT_RANGE", ports.first == 0 ? "" : absl::StrCat(ports.first, "-", ports.last)},
      // These three are the coordinator's business, and it runs already.
      {"PEERTRAIN_SERVE", ""},
      {"PEERTRAIN_TRACE", ""},
      {"PEERTRAIN_STALL_WARNING", ""},
      {"PEERTRAIN_ARRIVAL", plan.adds_workers() ? "extra" : ""},
      {"PEERTRAIN_WORKERS", absl::StrCat(plan.workers)},
      {"PEERTRAIN_THREADS", absl::StrCat(plan.threads)},
      {"PEERTRAIN_THREADS_BY_DEFAULT", plan.threads_by_default ? "1" : ""},
      {"PEERTRAIN_GPUS", plan.gpus},
      // Unset, these two mean that all workers are on one host. If not, the keeper sets them.
      {"PEERTRAIN_LOCAL_RANK", ""},
      {"PEERTRAIN_LOCAL_WORKERS", ""},
      {"PEERTRAIN_TERMINAL_COLUMNS", ColumnsAfterPrefix(plan.workers)},
  };
  if (std::getenv("OMP_NUM_THREADS") == nullptr && !plan.variables.contains("OMP_NUM_THREADS")) {
    setup.variables["OMP_NUM_THREADS"] = absl::StrCat(plan.threads);
  }
  return setup;
}

bool LauncherSets(const std::string& name) {
  return name == "PEERTRAIN_RANK" ||
         (name != "OMP_NUM_THREADS" && SetUpWorkers({}, "", "").variables.contains(name));
}

}  // namespace peertrain::server
