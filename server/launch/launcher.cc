#include "launch/launcher.h"

#include <fcntl.h>

#include <cstdlib>
#include <filesystem>
#include <iostream>

#include "absl/strings/escaping.h"
#include "base/status.h"
#include "coordinator/coordinator_server.h"
#include "coordinator/listen_address.h"
#include "hosts/muster.h"
#include "launch/join.h"
#include "launch/keeper.h"
#include "launch/process.h"
#include "launch/supervisor.h"
#include "launch/worker_setup.h"
#include "peertrain/placement.h"
#include "transport/access.h"
#include "transport/host_network.h"
#include "watch/metrics_server.h"

namespace peertrain::server {
namespace {

// After `>&-`, the next pipe would otherwise become our stdout.
void FillStandardDescriptors() {
  while (true) {
    const int fd = open("/dev/null", O_RDWR);
    if (fd > STDERR_FILENO) close(fd);
    if (fd < 0 || fd > STDERR_FILENO) return;
  }
}

// What another launcher needs to reach the job.
std::string WayTo(const std::string& address, const CoordinatorServer& server, const Plan& plan) {
  const bool needs_file = !plan.job.credentials.empty() || !IsLoopback(address);
  return absl::StrCat(
      address,
      needs_file ? " --credentials " + absl::Utf8SafeCEscape(server.credentials_file()) : "",
      plan.job.insecure ? " --insecure" : "");
}

// `ip` is this host's towards the workers, where that is known.
absl::StatusOr<int> Coordinate(const Plan& plan, Keeper& keeper, int signals,
                               const std::optional<std::string>& ip) {
  ASSIGN_OR_RETURN(auto options,
                   CoordinatorOptions(plan.job, plan.workers, ip.value_or("127.0.0.1")));
  std::error_code ignored;
  options.command = plan.command;
  options.folder = std::filesystem::current_path(ignored);
  for (int rank = 0; !plan.hosts.empty() && rank < plan.workers; ++rank) {
    options.hosts.push_back(plan.HostOfRank(rank));
  }
  ASSIGN_OR_RETURN(const auto server, CoordinatorServer::Start(options));
  ASSIGN_OR_RETURN(const auto metrics,
                   ServeMetrics(plan.job.metrics, [&] { return server->Describe(); }));
  std::string address = server->address();
  if (ip && HostOf(address) == kEveryAddress) address = JoinHostAndPort(*ip, PortOf(address));

  WorkerSetup setup = SetUpWorkers(plan, address, server->credentials_file());
  if (plan.job.credentials.empty()) setup.temporary_file = server->credentials_file();
  keeper.StartWorkers(setup);
  if (plan.job.insecure) std::cerr << InsecureWarning(address) + "\n";
  if (plan.says_address) {
    if (HostOf(address) == kEveryAddress) address = JoinHostAndPort(HostName(), PortOf(address));
    std::cerr << (plan.hosts.empty() ? absl::StrCat("to add workers: peertrain-launch --join ",
                                                    WayTo(address, *server, plan), " --workers N\n")
                                     : absl::StrCat("to see the job: peertrain-launch --status ",
                                                    WayTo(address, *server, plan), "\n"));
  }
  if (metrics != nullptr) std::cerr << metrics->Announcement() + "\n";
  HostedJob job(*server);
  return Supervise(plan, keeper, job, signals);
}

absl::StatusOr<int> LaunchOverSsh(Plan plan, int signals) {
  // Before any time goes into the other hosts.
  if (!plan.job.listen.empty()) RETURN_IF_ERROR(CheckListenAddress(plan.job.listen).status());
  Muster muster(plan, signals);
  const absl::Status ready = muster.Run();
  if (muster.signal() != 0) {
    std::cerr << absl::StrCat(ready.message(), "\n");
    return 128 + muster.signal();
  }
  RETURN_IF_ERROR(ready);
  const absl::StatusOr<std::string> ip = muster.OwnAddress();
  if (!ip.ok() && plan.job.listen.empty() && plan.job.interface.empty()) return ip.status();
  if (const Host& home = plan.hosts.front(); !home.local && !plan.self_check) {
    std::cerr << absl::StrCat("rank 0 runs on ", home.name, " in ",
                              absl::Utf8SafeCEscape(muster.home_folder()),
                              ", and writes the job's output there\n");
  }
  ASSIGN_OR_RETURN(const auto keeper, ForkFleet(plan, muster.outposts()));
  return Coordinate(plan, *keeper, signals, ip.ok() ? std::optional(*ip) : std::nullopt);
}

}  // namespace

absl::StatusOr<int> Launch(const Plan& plan) {
  FillStandardDescriptors();
  // Newer gRPC would otherwise log each closed connection, in the launcher and in the workers.
  setenv("GRPC_VERBOSITY", "ERROR", /*replace=*/0);
  ASSIGN_OR_RETURN(const Descriptor signals, CatchSignals());
  if (plan.over_ssh) return LaunchOverSsh(plan, signals.get());
  // First: gRPC starts threads, after which a fork without exec is unsafe.
  ASSIGN_OR_RETURN(const auto keeper, Keeper::Fork(plan));
  return plan.join.empty() ? Coordinate(plan, *keeper, signals.get(), std::nullopt)
                           : Join(plan, *keeper, signals.get());
}

}  // namespace peertrain::server
