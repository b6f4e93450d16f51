#include "placement/environment.h"

#include <algorithm>
#include <mutex>

#include "absl/strings/escaping.h"
#include "actor/gpu_choice.h"
#include "base/status.h"
#include "placement/rendezvous.h"
#include "placement/scheduler.h"
#include "placement/variables.h"
#include "transport/endpoint.h"

namespace peertrain {
namespace {

absl::Status ReadRank(Placement& placement) {
  ASSIGN_OR_RETURN(placement.workers, NumberVariable("PEERTRAIN_WORKERS", 1, kMaxWorkers, 1));
  if (!placement.coordinator.empty() || placement.workers > 1 ||
      (!Variable("PEERTRAIN_WORKERS") && Variable("PEERTRAIN_RANK"))) {
    for (const char* name : {"PEERTRAIN_COORDINATOR", "PEERTRAIN_WORKERS", "PEERTRAIN_RANK"}) {
      if (Variable(name)) continue;
      return BadInput(name,
                      " is not set: set all of PEERTRAIN_COORDINATOR, PEERTRAIN_WORKERS and "
                      "PEERTRAIN_RANK, as peertrain-launch does, or none of them to run alone");
    }
  }
  ASSIGN_OR_RETURN(placement.rank, NumberVariable("PEERTRAIN_RANK", 0, placement.workers - 1, 0));
  placement.local_rank = placement.rank;
  placement.local_workers = placement.workers;
  return absl::OkStatus();
}

absl::Status ReadPlaceOnHost(Placement& placement) {
  const int assumed = placement.local_workers;
  ASSIGN_OR_RETURN(placement.local_workers,
                   NumberVariable("PEERTRAIN_LOCAL_WORKERS", 1, placement.workers, assumed));
  if (placement.local_workers < assumed && !Variable("PEERTRAIN_LOCAL_RANK")) {
    return BadInput(
        "PEERTRAIN_LOCAL_RANK is not set: set it too, to this worker's place among the ",
        placement.local_workers, " of PEERTRAIN_LOCAL_WORKERS");
  }
  ASSIGN_OR_RETURN(
      placement.local_rank,
      NumberVariable("PEERTRAIN_LOCAL_RANK", 0, placement.local_workers - 1, placement.local_rank));
  placement.gpus = Variable("PEERTRAIN_GPUS").value_or("");
  const absl::Status list = CheckGpuList(placement.gpus);
  return list.ok() ? list : BadInput("in PEERTRAIN_GPUS, ", list.message());
}

absl::Status ReadNetwork(Placement& placement) {
  const std::string& coordinator = placement.coordinator;
  if (!coordinator.empty() && (!HostOf(coordinator) || PortOf(coordinator) == 0)) {
    return BadInput("PEERTRAIN_COORDINATOR is \"", absl::Utf8SafeCEscape(coordinator),
                    "\": set it to the host:port that peertrain-server printed, or rank 0's");
  }
  ASSIGN_OR_RETURN(placement.shared_memory, SwitchVariable("PEERTRAIN_SHARED_MEMORY", true));
  placement.credentials = Variable("PEERTRAIN_CREDENTIALS").value_or("");
  ASSIGN_OR_RETURN(placement.insecure, SwitchVariable("PEERTRAIN_INSECURE", false));
  ASSIGN_OR_RETURN(const auto heartbeat, ReadSeconds({"PEERTRAIN_HEARTBEAT"}));
  placement.heartbeat = heartbeat.value_or(kDefaultHeartbeat);
  placement.interface = Variable("PEERTRAIN_INTERFACE").value_or("");
  ASSIGN_OR_RETURN(placement.ports, ReadPortRange({"PEERTRAIN_PORT_RANGE"}));
  ASSIGN_OR_RETURN(placement.join_timeout, ReadSeconds({"PEERTRAIN_JOIN_TIMEOUT"}));
  return absl::OkStatus();
}

absl::StatusOr<Arrival> ReadArrival(const Placement& placement) {
  const std::string text = Variable("PEERTRAIN_ARRIVAL").value_or("founder");
  if (text == "founder") return Arrival::kFounder;
  if (text != "replacement" && text != "extra") {
    return BadInput("PEERTRAIN_ARRIVAL is \"", absl::Utf8SafeCEscape(text),
                    "\": set it to founder, replacement or extra");
  }
  if (placement.coordinator.empty()) {
    return BadInput("PEERTRAIN_ARRIVAL is ", text,
                    ", but PEERTRAIN_COORDINATOR is not set: set it to the job's host:port");
  }
  return text == "extra" ? Arrival::kExtra : Arrival::kReplacement;
}

// Later calls get what the first has found.
absl::Status MeetOnce(const std::optional<Scheduled>& scheduled, Placement& placement,
                      std::chrono::milliseconds timeout) {
  static std::mutex mutex;
  static std::optional<Placement> met;
  const std::lock_guard lock(mutex);
  if (!met) {
    RETURN_IF_ERROR(Meet(scheduled, placement, timeout));
    met = placement;
  }
  placement.coordinator = met->coordinator;
  placement.credentials = met->credentials;
  placement.arrival = met->arrival;
  placement.served_by_rank_zero = true;
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Placement> ReadPlacement(std::chrono::milliseconds timeout) {
  Placement placement{.coordinator = Variable("PEERTRAIN_COORDINATOR").value_or("")};
  std::optional<Scheduled> scheduled;
  if (!Variable("PEERTRAIN_WORKERS") && !Variable("PEERTRAIN_RANK")) {
    ASSIGN_OR_RETURN(scheduled, FindScheduler());
  }
  if (scheduled) {
    placement.workers = scheduled->workers;
    placement.rank = scheduled->rank;
    placement.local_workers = scheduled->has_own_gpu ? 1 : scheduled->local_workers;
    placement.local_rank = scheduled->has_own_gpu ? 0 : scheduled->local_rank;
  } else {
    RETURN_IF_ERROR(ReadRank(placement));
  }
  RETURN_IF_ERROR(ReadPlaceOnHost(placement));
  const int share = scheduled ? scheduled->threads
                              : std::clamp(UsableCores() / placement.local_workers, 1, kMaxThreads);
  ASSIGN_OR_RETURN(placement.threads, NumberVariable("PEERTRAIN_THREADS", 1, kMaxThreads, share));
  ASSIGN_OR_RETURN(placement.threads_by_default,
                   SwitchVariable("PEERTRAIN_THREADS_BY_DEFAULT", false));
  placement.threads_by_default |= !Variable("PEERTRAIN_THREADS");
  RETURN_IF_ERROR(ReadNetwork(placement));
  ASSIGN_OR_RETURN(placement.arrival, ReadArrival(placement));

  const bool alone = placement.workers == 1 && placement.coordinator.empty();
  ASSIGN_OR_RETURN(const bool served, SwitchVariable("PEERTRAIN_SERVE", scheduled && !alone));
  if (alone && !served && Variable("PEERTRAIN_TRACE")) {
    return BadInput(
        "PEERTRAIN_TRACE is set, but a lone worker has no coordinator to write the trace: start it "
        "with peertrain-launch --workers 1");
  }
  if (placement.coordinator.empty() && (served ? !scheduled : !alone)) {
    return BadInput("PEERTRAIN_SERVE is ", served ? 1 : 0, ", so set PEERTRAIN_COORDINATOR to ",
                    served ? "rank 0's host and a free port" : "peertrain-server's host:port");
  }
  if (served) {
    RETURN_IF_ERROR(MeetOnce(scheduled, placement, placement.join_timeout.value_or(timeout)));
  }
  return placement;
}

absl::StatusOr<Placement> Placement::FromEnvironment() {
  return ReadPlacement(kDefaultJoinTimeout);
}

}  // namespace peertrain
