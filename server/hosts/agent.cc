#include "hosts/agent.h"

#include <fcntl.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "absl/strings/escaping.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "hosts/channel.h"
#include "launch/host_fit.h"
#include "launch/keeper.h"
#include "launch/process.h"
#include "transport/access.h"
#include "transport/host_network.h"

namespace peertrain::server {
namespace {

constexpr int kAgentTickMilliseconds = 250;

// Workers must not read or write the launcher's letters.
Descriptor TakeStandard(int fd) {
  Descriptor taken(fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
  const Descriptor nothing(open("/dev/null", O_RDWR | O_CLOEXEC));
  dup2(nothing.get(), fd);
  return taken;
}

std::string Hello() {
  std::vector<std::string> ends = absl::StrSplit(Variable("SSH_CONNECTION").value_or(""), ' ');
  ends.resize(4);
  std::error_code ignored;
  return JoinFields({absl::StrCat(UsableCores()), std::filesystem::current_path(ignored), ends[2]});
}

bool CanRun(const std::string& program) {
  const auto runs = [](const std::string& path) {
    std::error_code ignored;
    return access(path.c_str(), X_OK) == 0 && !std::filesystem::is_directory(path, ignored);
  };
  if (program.find('/') != std::string::npos) return runs(program);
  for (const absl::string_view folder :
       absl::StrSplit(Variable("PATH").value_or("/bin:/usr/bin"), ':')) {
    if (runs(absl::StrCat(folder.empty() ? "." : folder, "/", program))) return true;
  }
  return false;
}

absl::Status MoveIn(Assignment& assignment) {
  Plan& plan = assignment.plan;
  if (chdir(assignment.folder.c_str()) != 0) {
    return BadInput("cannot enter ", absl::Utf8SafeCEscape(assignment.folder), ": ",
                    std::strerror(errno),
                    "; start in a folder that all hosts have, or give --stage");
  }
  plan.variables["PWD"] = assignment.folder;
  setenv("GRPC_VERBOSITY", "ERROR", /*replace=*/0);
  RETURN_IF_ERROR(FitToHost(plan));
  if (CanRun(plan.command.front())) return absl::OkStatus();
  return BadInput("cannot run ", absl::Utf8SafeCEscape(plan.command.front()),
                  ": there is no such program; install it there, or name it by its path and give "
                  "--stage");
}

// Only what is known at once. The workers find out about packets that vanish.
absl::Status ProbeCoordinator(const std::string& address) {
  ASSIGN_OR_RETURN(const Endpoint endpoint, Resolve(address));
  const int error = TryToConnect(endpoint, std::chrono::seconds(1));
  if (error == 0 || error == ETIMEDOUT) return absl::OkStatus();
  return absl::UnavailableError(absl::StrCat(
      "its host cannot reach the launcher at ", address, ": ", std::strerror(error),
      "; choose an address with --listen or --interface, or open the ports of a --port-range"));
}

absl::StatusOr<std::string> KeepCredentials(const std::string& text) {
  ASSIGN_OR_RETURN(std::string path, PrivateFolder());
  path += "/agent-XXXXXX";
  const Descriptor file(mkostemp(path.data(), O_CLOEXEC));
  if (file.open() && write(file.get(), text.data(), text.size()) == std::ssize(text)) return path;
  const int error = errno;
  if (file.open()) unlink(path.c_str());
  return BadInput("its host cannot write ", path, ": ", std::strerror(error));
}

class Agent {
 public:
  Agent(const Plan& plan, Channel& channel, Keeper& keeper)
      : plan_(plan),
        channel_(channel),
        keeper_(keeper),
        pipes_(keeper.TakeOutputPipes()),
        setup_{.command = plan.command} {}

  void Run(int signals) {
    while (Step(signals)) {
    }
    // A keeper that was killed has left it.
    if (!setup_.temporary_file.empty()) unlink(setup_.temporary_file.c_str());
    for (int rank = 0; rank < plan_.workers; ++rank) Drain(rank);
    while (channel_.backlog() > 0 && !LauncherIsGone()) {
      std::vector<pollfd> events;
      channel_.AddToPoll(events);
      poll(events.data(), events.size(), kAgentTickMilliseconds);
      channel_.Exchange();
    }
  }

 private:
  bool LauncherIsGone() { return channel_.ended() || channel_.silence() > LongestSilence(plan_); }

  // False once no process is left.
  bool Step(int signals) {
    constexpr size_t kMostUnsent = 1 << 20;
    std::vector<pollfd> events = {{.fd = keeper_.fd(), .events = POLLIN},
                                  {.fd = signals, .events = POLLIN}};
    const bool relays = channel_.backlog() < kMostUnsent;
    for (const OutputPipes& pipes : pipes_) {
      for (const Descriptor* pipe : {&pipes.out, &pipes.err}) {
        if (relays && pipe->open()) events.push_back({.fd = pipe->get(), .events = POLLIN});
      }
    }
    channel_.AddToPoll(events);
    poll(events.data(), events.size(), kAgentTickMilliseconds);

    for (int rank = 0; relays && rank < plan_.workers; ++rank) PassOutput(rank);
    // As when the host shuts down. The workers hand their shards over.
    if (events[1].revents != 0 && AwaitStopSignal(signals, 0) != 0) keeper_.Signal(SIGTERM);
    if (events[0].revents != 0) {
      const std::optional<WorkerEnd> end = keeper_.Receive();
      if (!end) return false;
      Drain(end->rank);
      Report(*end);
    }
    channel_.Exchange();
    while (const std::optional<Letter> letter = channel_.Take()) Obey(*letter);
    if (LauncherIsGone()) {
      channel_.Close();
      keeper_.KillAll();
    }
    return true;
  }

  bool PassOutput(int rank) {
    bool any = false;
    for (const Letter::Kind kind : {Letter::Kind::kOut, Letter::Kind::kErr}) {
      const Letter letter{
          kind, ReadAvailable(kind == Letter::Kind::kOut ? pipes_[rank].out : pipes_[rank].err),
          rank};
      if (!letter.text.empty()) channel_.Send(letter);
      any |= !letter.text.empty();
    }
    return any;
  }

  // No more than a pipe can hold, in case some other process is still writing.
  void Drain(int rank) {
    constexpr int kMostReads = 16;
    for (int reads = 0; reads < kMostReads && PassOutput(rank);) ++reads;
  }

  void Report(const WorkerEnd& end) { channel_.Send({Letter::Kind::kEnd, end.Encode()}); }

  void Obey(const Letter& letter) {
    if (letter.kind == Letter::Kind::kCredentials) credentials_ = letter.text;
    if (letter.kind != Letter::Kind::kOrder || letter.text.empty()) return;
    const auto order = static_cast<Order>(letter.text.front());
    const std::string text = letter.text.substr(1);
    if (order == Order::kVariable) {
      const size_t equals = text.find('=');
      setup_.variables[text.substr(0, equals)] = text.substr(equals + 1);
    } else if (order != Order::kStartAll) {
      keeper_.Send(order, text);
    } else if (const absl::Status status = StartAll(); !status.ok()) {
      for (int i = 0; i < plan_.own_workers; ++i) {
        Report(WorkerEnd::Lost(plan_.first_rank + i, std::string(status.message())));
      }
    }
  }

  absl::Status StartAll() {
    RETURN_IF_ERROR(ProbeCoordinator(setup_.variables["PEERTRAIN_COORDINATOR"]));
    ASSIGN_OR_RETURN(setup_.temporary_file, KeepCredentials(credentials_));
    setup_.variables["PEERTRAIN_CREDENTIALS"] = setup_.temporary_file;
    keeper_.StartWorkers(setup_);
    return absl::OkStatus();
  }

  const Plan& plan_;
  Channel& channel_;
  Keeper& keeper_;
  std::vector<OutputPipes> pipes_;
  WorkerSetup setup_;
  std::string credentials_;
};

absl::StatusOr<Assignment> AwaitAssignment(Channel& channel, int signals) {
  while (!channel.ended() && channel.silence() < std::chrono::minutes(1) &&
         AwaitStopSignal(signals, 0) == 0) {
    std::vector<pollfd> events;
    channel.AddToPoll(events);
    poll(events.data(), events.size(), kAgentTickMilliseconds);
    channel.Exchange();
    const std::optional<Letter> letter = channel.Take();
    if (!letter || letter->kind != Letter::Kind::kAssignment) continue;
    if (std::optional<Assignment> read = Assignment::Decode(letter->text)) return *std::move(read);
    break;
  }
  return BadInput(kAgentFlag, " is for the launcher's own use, and no launcher has spoken");
}

}  // namespace

absl::Status RunAgent() {
  ASSIGN_OR_RETURN(const Descriptor signals, CatchSignals());
  Channel channel(TakeStandard(STDIN_FILENO), TakeStandard(STDOUT_FILENO));
  channel.SendLine(kGreeting + Dialect());
  channel.Send({Letter::Kind::kHello, Hello()});
  ASSIGN_OR_RETURN(Assignment assignment, AwaitAssignment(channel, signals.get()));

  const absl::Status fit = MoveIn(assignment);
  const absl::StatusOr<std::unique_ptr<Keeper>> keeper =
      fit.ok() ? Keeper::Fork(assignment.plan) : fit;
  channel.Send({Letter::Kind::kAnswer, std::string(keeper.status().message())});
  channel.Exchange();
  if (keeper.ok()) Agent(assignment.plan, channel, **keeper).Run(signals.get());
  return absl::OkStatus();
}

}  // namespace peertrain::server
