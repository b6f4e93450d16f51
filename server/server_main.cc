// peertrain-server: the coordinator alone, for workers that something else starts.

#include <csignal>
#include <cstring>
#include <iostream>

#include "absl/strings/escaping.h"
#include "base/status.h"
#include "coordinator/coordinator_server.h"
#include "flags/declare.h"
#include "peertrain/placement.h"
#include "transport/host_network.h"
#include "watch/metrics_server.h"

namespace peertrain::server {
namespace {

using Clock = std::chrono::steady_clock;

struct ServerPlan {
  CoordinatorServer::Options options;
  std::string metrics;
};

// Unset after --help or --version.
absl::StatusOr<std::optional<ServerPlan>> Parse(int argc, char** argv) {
  CLI::App app("Coordinates one peertrain job, and exits with its outcome.", "peertrain-server");
  app.footer(
      "Prints its address. Start each worker with PEERTRAIN_COORDINATOR set to that,\n"
      "PEERTRAIN_WORKERS to N, and PEERTRAIN_RANK to its own number from 0 to N - 1.\n"
      "SIGINT or SIGTERM stops the job after a checkpoint. A server that is started again\n"
      "on the port of one that was killed takes its job over.");
  app.set_version_flag("--version", "peertrain-server " PEERTRAIN_VERSION, "Print the version");
  std::optional<std::string> workers, port;
  JobFlags flags;
  Declare(app, "-w,--workers,--n-workers", "N", workers, "How many workers start the job")
      ->required();
  Declare(app, "--port", "P", port, "The port to listen on; by default any free one");
  DeclareJobFlags(app, flags);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& answer) {
    app.exit(answer);
    return std::nullopt;
  } catch (const CLI::Error& error) {
    return BadInput(absl::Utf8SafeCEscape(error.what()), "; see peertrain-server --help");
  }

  if (flags.listen && flags.interface) {
    return BadInput("--listen and --interface both say where to listen: give one");
  }
  if (port) {
    std::string host = flags.listen.value_or("127.0.0.1");
    const auto interface = flags.interface ? flags.interface : Variable("PEERTRAIN_INTERFACE");
    if (interface && !flags.listen) {
      ASSIGN_OR_RETURN(host, AddressOfInterface(*interface));
    }
    std::string address = WithPort(host);
    if (address == host) return BadInput("--listen and --port both name a port: give one");
    address.pop_back();
    flags.listen = address + *port;
  }
  ASSIGN_OR_RETURN(const int count, ReadCount("--workers", workers.value_or(""), 1, kMaxWorkers));
  ASSIGN_OR_RETURN(const JobSettings settings, ReadJobFlags(flags, count));
  if (flags.port_range && PortOf(settings.listen) != 0) {
    return BadInput("--port-range means nothing beside a port: give it to the workers instead");
  }
  ASSIGN_OR_RETURN(const CoordinatorServer::Options options, CoordinatorOptions(settings, count));
  return ServerPlan{options, settings.metrics};
}

sigset_t BlockSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGINT, SIGTERM}) sigaddset(&signals, signal);
  struct sigaction hangup {};
  sigaction(SIGHUP, nullptr, &hangup);
  if (hangup.sa_handler != SIG_IGN) sigaddset(&signals, SIGHUP);  // Ignored under nohup.
  sigprocmask(SIG_BLOCK, &signals, nullptr);
  return signals;
}

void Say(absl::string_view line) { std::cerr << absl::StrCat(line, "\n"); }

absl::StatusOr<int> Serve(CoordinatorServer& server, const sigset_t& signals) {
  const auto goes_on = [&] {
    const JobState state = server.standing().state;
    return state == JobState::kFounding || state == JobState::kRunning;
  };
  constexpr timespec kTick{.tv_nsec = 50'000'000};
  int stopped_by = 0;
  Clock::time_point deadline = Clock::time_point::max();
  while (goes_on()) {
    const int signal = sigtimedwait(&signals, nullptr, &kTick);
    for (const std::string& warning : server.TakeWarnings()) Say("warning: " + warning);
    if (signal > 0 && stopped_by == 0) {
      stopped_by = signal;
      deadline = Clock::now() + kLongestSave;
      server.Stop();
      if (goes_on()) Say(kSavingNote);
    } else if (CutsSaveShort(signal) || Clock::now() > deadline) {
      Say(absl::StrCat("stopped without a new checkpoint: ", strsignal(stopped_by)));
      return 128 + stopped_by;
    }
  }
  const absl::Status outcome = server.Wait();
  if (server.standing().state != JobState::kStopped) {
    RETURN_IF_ERROR(outcome);
    return 0;
  }
  Say(outcome.message());
  return 128 + (stopped_by != 0 ? stopped_by : SIGTERM);
}

absl::StatusOr<int> Run(int argc, char** argv) {
  ASSIGN_OR_RETURN(const auto plan, Parse(argc, argv));
  if (!plan) return 0;
  // Before gRPC starts its threads, which inherit the mask.
  const sigset_t signals = BlockSignals();
  ASSIGN_OR_RETURN(const auto server, CoordinatorServer::Start(plan->options));
  ASSIGN_OR_RETURN(const auto metrics,
                   ServeMetrics(plan->metrics, [&] { return server->Describe(); }));
  if (metrics != nullptr) Say(metrics->Announcement());
  if (plan->options.insecure) Say(InsecureWarning(server->address()));
  std::cout << server->address() << "\n" << std::flush;
  return Serve(*server, signals);
}

}  // namespace
}  // namespace peertrain::server

int main(int argc, char** argv) {
  const absl::StatusOr<int> status = peertrain::server::Run(argc, argv);
  if (status.ok()) return *status;
  std::cerr << absl::StrCat("error: ", status.status().message(), "\n");
  return peertrain::ExitStatus(status.status());
}
