#include "placement/serving.h"

#include <unistd.h>

#include <cstdlib>
#include <mutex>
#include <thread>
#include <utility>

#include "base/status.h"
#include "coordinator/coordinator_server.h"
#include "placement/variables.h"

namespace peertrain {
namespace {

struct Served {
  std::mutex mutex;
  std::unique_ptr<server::CoordinatorServer> server;
  std::vector<std::string> files;
  // A child of a fork has none of the server's threads.
  pid_t process = 0;
};

Served& TheServed() {
  static auto* const served = new Served;
  return *served;
}

}  // namespace

absl::Status StartServing(const std::string& address, const std::vector<std::string>& hosts,
                          Placement& placement) {
  ASSIGN_OR_RETURN(const auto stall_warning, ReadSeconds({"PEERTRAIN_STALL_WARNING"}));
  Served& served = TheServed();
  const std::lock_guard lock(served.mutex);
  ASSIGN_OR_RETURN(served.server,
                   server::CoordinatorServer::Start(
                       {.workers = placement.workers,
                        .address = address,
                        .credentials = placement.credentials,
                        .insecure = placement.insecure,
                        .heartbeat = placement.heartbeat,
                        .hosts = hosts,
                        .stall_warning = stall_warning.value_or(server::kDefaultStallWarning),
                        .in_worker = true,
                        .ports = placement.ports,
                        .trace_file = Variable("PEERTRAIN_TRACE").value_or("")}));
  served.process = getpid();
  placement.coordinator = served.server->address();
  placement.credentials = served.server->credentials_file();
  // Only now, so that it runs before OpenSSL's own handler.
  std::atexit(EndServing);
  return absl::OkStatus();
}

void RemoveAfterServing(std::vector<std::string> files) {
  const std::lock_guard lock(TheServed().mutex);
  TheServed().files = std::move(files);
}

bool StopServedJob() {
  Served& served = TheServed();
  const std::lock_guard lock(served.mutex);
  if (served.server != nullptr) served.server->Stop();
  return served.server != nullptr;
}

void EndServing() {
  constexpr std::chrono::seconds kForOthersToLeave(5);
  Served& served = TheServed();
  const std::lock_guard lock(served.mutex);
  if (served.server == nullptr || served.process != getpid()) return;
  served.server->ProcessEnded(/*rank=*/0, /*alive=*/0);
  const server::CoordinatorServer::Standing job = served.server->standing();
  if (job.epoch == 0 && !(job.failure && job.failure->kind == server::Failure::Kind::kLate)) {
    // Ranks that are still on their way would otherwise find nobody to tell them, and wait.
    std::this_thread::sleep_for(kForOthersToLeave);
  } else {
    served.server->WaitFor(kForOthersToLeave);
  }
  served.server.reset();
  for (const std::string& file : std::exchange(served.files, {})) unlink(file.c_str());
}

}  // namespace peertrain
