#include "launch/status_command.h"

#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <iostream>
#include <mutex>
#include <set>
#include <thread>

#include "absl/strings/str_split.h"
#include "base/status.h"
#include "transport/coordinator_link.h"
#include "transport/host_network.h"
#include "watch/metrics_server.h"
#include "watch/status_table.h"

namespace peertrain::server {
namespace {

constexpr std::chrono::seconds kForStatus(5);

absl::StatusOr<Description> AskStatus(const Placement& placement) {
  ASSIGN_OR_RETURN(const Endpoint endpoint, Resolve(placement.coordinator));
  if (const int error = TryToConnect(endpoint, kForStatus); error != 0) {
    return absl::UnavailableError(
        absl::StrCat("no job answers at ", placement.coordinator, ": ", std::strerror(error)));
  }
  if (const auto access = AccessFor(placement); !access.ok()) {
    return BadInput(access.status().message());
  }
  absl::StatusOr<Description> job = Inquire(placement, {.wants_members = true}, kForStatus);
  if (absl::IsUnauthenticated(job.status())) return BadInput(job.status().message());
  if (!absl::IsUnavailable(job.status())) return job;
  return BadInput(placement.coordinator,
                  " takes connections, but no call from here: give the address that the job "
                  "printed, --credentials a copy of its file, and --insecure only if it has that");
}

// From the names of the files that coordinators leave. A killed one leaves its file behind.
absl::StatusOr<std::set<std::string>> FindJobsHere() {
  ASSIGN_OR_RETURN(const std::string folder, PrivateFolder());
  std::set<std::string> addresses;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(folder, ignored)) {
    const std::vector<std::string> parts = absl::StrSplit(entry.path().stem().string(), '-');
    if (parts.size() < 2 || !IsIpAddress(parts[0]) || !IsOwnAddress(parts[0])) continue;
    const Endpoint endpoint{parts[0], PortOf(":" + parts[1])};
    if (DefaultCredentialsFile(endpoint.ToString()).value_or("") == entry.path() &&
        TryToConnect(endpoint, kForStatus) == 0) {
      addresses.insert(endpoint.ToString());
    }
  }
  if (!addresses.empty()) return addresses;
  return absl::NotFoundError(
      "no launcher or server of yours is found on this host; for a job elsewhere, under a "
      "scheduler "
      "or with --credentials, give the host:port that it printed");
}

absl::StatusOr<int> Export(const Placement& placement, const std::string& address) {
  std::mutex mutex;
  ASSIGN_OR_RETURN(Description latest, AskStatus(placement));
  ASSIGN_OR_RETURN(const auto metrics, ServeMetrics(address, [&] {
                     const std::lock_guard lock(mutex);
                     return latest;
                   }));
  std::cerr << metrics->Announcement() + "\n";
  while (true) {
    std::this_thread::sleep_for(kPulseInterval);
    absl::StatusOr<Description> job = AskStatus(placement);
    if (!job.ok()) {
      std::cerr << absl::StrCat("the job is gone: ", job.status().message(), "\n");
      return 0;
    }
    const std::lock_guard lock(mutex);
    latest = *std::move(job);
  }
}

}  // namespace

absl::StatusOr<int> RunStatus(const Plan& plan) {
  setenv("GRPC_VERBOSITY", "NONE", /*replace=*/0);
  Placement placement{.coordinator = plan.status, .insecure = plan.job.insecure};
  std::set<std::string> addresses = {plan.status};
  if (plan.status == kJobsHere) {
    ASSIGN_OR_RETURN(addresses, FindJobsHere());
  } else {
    placement.credentials = plan.job.credentials;
  }
  if (!plan.job.metrics.empty()) return Export(placement, plan.job.metrics);
  absl::Status outcome;
  for (const std::string& address : addresses) {
    placement.coordinator = address;
    const absl::StatusOr<Description> job = AskStatus(placement);
    outcome.Update(job.status());
    if (job.ok())
      std::cout << (address == *addresses.begin() ? "" : "\n") << StatusTable(address, *job);
  }
  RETURN_IF_ERROR(outcome);
  return 0;
}

}  // namespace peertrain::server
