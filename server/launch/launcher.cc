#include "launch/launcher.h"

#include <fcntl.h>
#include <sys/signalfd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <cstring>

#include "base/status.h"
#include "coordinator/coordinator_server.h"
#include "launch/console.h"
#include "launch/keeper.h"
#include "launch/lines.h"
#include "launch/supervisor.h"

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

// The keeper adds PEERTRAIN_COORDINATOR and PEERTRAIN_RANK.
void SetWorkersEnvironment(const Plan& plan) {
  const auto set = [](const char* name, int value, bool replace) {
    setenv(name, std::to_string(value).c_str(), replace ? 1 : 0);
  };
  set("PEERTRAIN_WORKERS", plan.workers, /*replace=*/true);
  set("PEERTRAIN_THREADS", plan.threads, /*replace=*/true);
  set("OMP_NUM_THREADS", plan.threads, /*replace=*/false);
  if (!plan.gpus.empty()) setenv("PEERTRAIN_GPUS", plan.gpus.c_str(), /*replace=*/1);
  // All workers are on this host, which is what these two mean when unset.
  unsetenv("PEERTRAIN_LOCAL_RANK");
  unsetenv("PEERTRAIN_LOCAL_WORKERS");
  // Newer gRPC would otherwise log each closed connection, in the launcher and in the workers.
  setenv("GRPC_VERBOSITY", "ERROR", /*replace=*/0);
  if (const int columns = TerminalColumns(Stream::kOut); columns > 0) {
    const int prefix = static_cast<int>(RankPrefix(plan.workers - 1).size());
    set("PEERTRAIN_TERMINAL_COLUMNS", std::max(1, columns - prefix), /*replace=*/true);
  } else {
    unsetenv("PEERTRAIN_TERMINAL_COLUMNS");
  }
}

}  // namespace

absl::StatusOr<int> Launch(const Plan& plan) {
  FillStandardDescriptors();
  SetWorkersEnvironment(plan);
  ASSIGN_OR_RETURN(const Descriptor signals, CatchSignals());
  // In this order: gRPC starts threads, after which a fork without exec is unsafe.
  ASSIGN_OR_RETURN(const auto keeper, Keeper::Fork(plan));
  ASSIGN_OR_RETURN(const auto coordinator, CoordinatorServer::Start({.workers = plan.workers}));
  keeper->StartWorkers(coordinator->address());
  return Supervise(plan, *keeper, *coordinator, signals.get());
}

}  // namespace peertrain::server
