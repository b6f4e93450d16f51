#include "launch/launcher.h"

#include <fcntl.h>
#include <sys/signalfd.h>

#include <csignal>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <iostream>

#include "absl/strings/escaping.h"
#include "base/status.h"
#include "coordinator/coordinator_server.h"
#include "launch/join.h"
#include "launch/keeper.h"
#include "launch/supervisor.h"
#include "launch/worker_setup.h"
#include "peertrain/placement.h"
#include "transport/access.h"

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

// Blocks the signals that the launcher acts on, and returns where to read them.
absl::StatusOr<Descriptor> CatchSignals() {
  std::signal(SIGPIPE, SIG_IGN);
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGINT, SIGTERM, SIGQUIT, SIGTSTP}) sigaddset(&signals, signal);
  struct sigaction hangup {};
  sigaction(SIGHUP, nullptr, &hangup);
  if (hangup.sa_handler != SIG_IGN) sigaddset(&signals, SIGHUP);  // Ignored under nohup.
  sigprocmask(SIG_BLOCK, &signals, nullptr);
  Descriptor fd(signalfd(-1, &signals, SFD_CLOEXEC));
  if (fd.open()) return fd;
  return absl::InternalError(absl::StrCat("cannot watch for signals: ", std::strerror(errno)));
}

std::string HowToJoin(const CoordinatorServer& server, const Plan& plan) {
  const bool needs_file = !plan.job.credentials.empty() || !IsLoopback(server.address());
  return absl::StrCat(
      "to add workers: peertrain-launch --join ", server.address(),
      needs_file ? " --credentials " + absl::Utf8SafeCEscape(server.credentials_file()) : "",
      plan.job.insecure ? " --insecure" : "", " --workers N");
}

absl::StatusOr<int> Host(const Plan& plan, Keeper& keeper, int signals) {
  std::error_code ignored;
  ASSIGN_OR_RETURN(auto options, CoordinatorOptions(plan.job, plan.workers));
  options.command = plan.command;
  options.folder = std::filesystem::current_path(ignored);
  ASSIGN_OR_RETURN(const auto server, CoordinatorServer::Start(options));
  WorkerSetup setup = SetUpWorkers(plan, server->address(), server->credentials_file());
  if (plan.job.credentials.empty()) setup.temporary_file = server->credentials_file();
  keeper.StartWorkers(setup);
  if (plan.job.insecure) std::cerr << InsecureWarning(server->address()) + "\n";
  if (plan.says_address) std::cerr << HowToJoin(*server, plan) + "\n";
  HostedJob job(*server);
  return Supervise(plan, keeper, job, signals);
}

}  // namespace

absl::StatusOr<int> Launch(const Plan& plan) {
  FillStandardDescriptors();
  // Newer gRPC would otherwise log each closed connection, in the launcher and in the workers.
  setenv("GRPC_VERBOSITY", "ERROR", /*replace=*/0);
  ASSIGN_OR_RETURN(const Descriptor signals, CatchSignals());
  // First: gRPC starts threads, after which a fork without exec is unsafe.
  ASSIGN_OR_RETURN(const auto keeper, Keeper::Fork(plan));
  return plan.join.empty() ? Host(plan, *keeper, signals.get())
                           : Join(plan, *keeper, signals.get());
}

}  // namespace peertrain::server
