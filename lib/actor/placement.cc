#include "peertrain/placement.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "actor/gpu_choice.h"
#include "base/status.h"

namespace peertrain {
namespace {

// An empty variable counts as unset, as it does in the shell.
std::string Variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

absl::StatusOr<int> Number(const char* name, int low, int high, int when_unset) {
  const std::string text = Variable(name);
  if (text.empty()) return when_unset;
  int number = 0;
  if (absl::SimpleAtoi(text, &number) && number >= low && number <= high) return number;
  return BadInput(name, " is \"", absl::Utf8SafeCEscape(text), "\": set it to a whole number from ",
                  low, " to ", high);
}

bool IsHostAndPort(const std::string& address) {
  const size_t colon = address.rfind(':');
  int port = 0;
  return colon != std::string::npos && colon > 0 &&
         absl::SimpleAtoi(address.substr(colon + 1), &port) && port > 0 && port <= 65535;
}

absl::Status ReadPlaceOnHost(Placement& placement) {
  ASSIGN_OR_RETURN(placement.local_workers,
                   Number("PEERTRAIN_LOCAL_WORKERS", 1, placement.workers, placement.workers));
  if (placement.local_workers < placement.workers && Variable("PEERTRAIN_LOCAL_RANK").empty()) {
    return BadInput(
        "PEERTRAIN_LOCAL_RANK is not set: set it too, to this worker's place among the ",
        placement.local_workers, " of PEERTRAIN_LOCAL_WORKERS");
  }
  ASSIGN_OR_RETURN(placement.local_rank,
                   Number("PEERTRAIN_LOCAL_RANK", 0, placement.local_workers - 1, placement.rank));
  placement.gpus = Variable("PEERTRAIN_GPUS");
  const absl::Status list = CheckGpuList(placement.gpus);
  return list.ok() ? list : BadInput("in PEERTRAIN_GPUS, ", list.message());
}

absl::StatusOr<bool> Switch(const char* name, bool when_unset) {
  const std::string text = Variable(name);
  if (text.empty()) return when_unset;
  if (text == "0" || text == "1") return text == "1";
  return BadInput(name, " is \"", absl::Utf8SafeCEscape(text), "\": set it to 0 or 1");
}

absl::StatusOr<std::chrono::milliseconds> ReadHeartbeat() {
  constexpr double kLeastSeconds = 0.1, kMostSeconds = 86'400;
  const std::string text = Variable("PEERTRAIN_HEARTBEAT");
  if (text.empty()) return kDefaultHeartbeat;
  double seconds = 0;
  if (absl::SimpleAtod(text, &seconds) && seconds >= kLeastSeconds && seconds <= kMostSeconds) {
    return std::chrono::milliseconds(std::llround(seconds * 1000));
  }
  return BadInput("PEERTRAIN_HEARTBEAT is \"", absl::Utf8SafeCEscape(text),
                  "\": set it to a number of seconds from ", kLeastSeconds, " to ", kMostSeconds);
}

absl::StatusOr<Arrival> ReadArrival(const Placement& placement) {
  const std::string text = Variable("PEERTRAIN_ARRIVAL");
  if (text.empty() || text == "founder") return Arrival::kFounder;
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

}  // namespace

absl::StatusOr<Placement> Placement::FromEnvironment() {
  Placement placement{.coordinator = Variable("PEERTRAIN_COORDINATOR")};
  ASSIGN_OR_RETURN(placement.workers, Number("PEERTRAIN_WORKERS", 1, kMaxWorkers, 1));

  if (!placement.coordinator.empty() || placement.workers > 1 ||
      (Variable("PEERTRAIN_WORKERS").empty() && !Variable("PEERTRAIN_RANK").empty())) {
    for (const char* name : {"PEERTRAIN_COORDINATOR", "PEERTRAIN_WORKERS", "PEERTRAIN_RANK"}) {
      if (!Variable(name).empty()) continue;
      return BadInput(name,
                      " is not set: set all of PEERTRAIN_COORDINATOR, PEERTRAIN_WORKERS and "
                      "PEERTRAIN_RANK, as peertrain-launch does, or none of them to run alone");
    }
    if (!IsHostAndPort(placement.coordinator)) {
      return BadInput("PEERTRAIN_COORDINATOR is \"", absl::Utf8SafeCEscape(placement.coordinator),
                      "\": set it to the host:port that peertrain-server printed");
    }
  }
  ASSIGN_OR_RETURN(placement.rank, Number("PEERTRAIN_RANK", 0, placement.workers - 1, 0));
  RETURN_IF_ERROR(ReadPlaceOnHost(placement));
  const int share = std::clamp(UsableCores() / placement.local_workers, 1, kMaxThreads);
  ASSIGN_OR_RETURN(placement.threads, Number("PEERTRAIN_THREADS", 1, kMaxThreads, share));
  ASSIGN_OR_RETURN(placement.threads_by_default, Switch("PEERTRAIN_THREADS_BY_DEFAULT", false));
  placement.threads_by_default |= Variable("PEERTRAIN_THREADS").empty();
  ASSIGN_OR_RETURN(placement.shared_memory, Switch("PEERTRAIN_SHARED_MEMORY", true));
  ASSIGN_OR_RETURN(placement.arrival, ReadArrival(placement));
  placement.credentials = Variable("PEERTRAIN_CREDENTIALS");
  ASSIGN_OR_RETURN(placement.insecure, Switch("PEERTRAIN_INSECURE", false));
  ASSIGN_OR_RETURN(placement.heartbeat, ReadHeartbeat());
  return placement;
}

}  // namespace peertrain
