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

}  // namespace

WorkerSetup SetUpWorkers(const Plan& plan, const std::string& coordinator,
                         const std::string& credentials_file) {
  const std::chrono::duration<double> heartbeat = plan.job.heartbeat.value_or(kDefaultHeartbeat);
  WorkerSetup setup{.command = plan.command};
  setup.variables = {
      {"PEERTRAIN_COORDINATOR", coordinator},
      {"PEERTRAIN_CREDENTIALS", credentials_file},
      {"PEERTRAIN_INSECURE", plan.job.insecure ? "1" : ""},
      {"PEERTRAIN_HEARTBEAT", absl::StrFormat("%.8g", heartbeat.count())},
      {"PEERTRAIN_ARRIVAL", plan.join.empty() ? "" : "extra"},
      {"PEERTRAIN_WORKERS", absl::StrCat(plan.workers)},
      {"PEERTRAIN_THREADS", absl::StrCat(plan.threads)},
      {"PEERTRAIN_THREADS_BY_DEFAULT", plan.threads_by_default ? "1" : ""},
      {"PEERTRAIN_GPUS", plan.gpus},
      // All of these workers are on this host, which is what these two mean when unset.
      {"PEERTRAIN_LOCAL_RANK", ""},
      {"PEERTRAIN_LOCAL_WORKERS", ""},
      {"PEERTRAIN_TERMINAL_COLUMNS", ColumnsAfterPrefix(plan.workers)},
  };
  if (std::getenv("OMP_NUM_THREADS") == nullptr) {
    setup.variables["OMP_NUM_THREADS"] = absl::StrCat(plan.threads);
  }
  return setup;
}

}  // namespace peertrain::server
