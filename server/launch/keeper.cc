#include "launch/keeper.h"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <cerrno>
#include <csignal>
#include <cstring>
#include <sstream>

#include "base/status.h"
#include "launch/keeper_process.h"
#include "launch/process.h"

namespace peertrain::server {
namespace {

absl::Status SystemError(int workers) {
  return absl::ResourceExhaustedError(
      absl::StrCat("cannot start ", workers, " workers: ", std::strerror(errno),
                   "; start fewer, or raise the limits that `ulimit -a` shows"));
}

// Apart from the launcher's terminal and name, and deaf to all but SIGKILL.
void Withdraw() {
  sigset_t signals;
  sigfillset(&signals);
  sigprocmask(SIG_SETMASK, &signals, nullptr);
  setsid();
  // Under another name, it outlives a `killall -9 peertrain-launch`.
  prctl(PR_SET_NAME, "peertrain-keep");
}

}  // namespace

WorkerEnd WorkerEnd::Lost(int rank, std::string why) {
  constexpr int kAsSshExits = 255;
  return {.rank = rank, .wait_status = W_EXITCODE(kAsSshExits, 0), .host_loss = std::move(why)};
}

std::string WorkerEnd::Encode() const {
  return absl::StrCat(rank, " ", wait_status, " ", start_error, " ", host_loss);
}

WorkerEnd WorkerEnd::Decode(const std::string& text) {
  WorkerEnd end;
  std::istringstream fields(text);
  fields >> end.rank >> end.wait_status >> end.start_error >> std::ws;
  std::getline(fields, end.host_loss, '\0');
  return end;
}

absl::StatusOr<std::unique_ptr<Keeper>> Keeper::Fork(const Plan& plan) {
  return Fork(plan, [&](Descriptor socket, std::vector<OutputPipes> pipes) {
    RunKeeper(plan, std::move(socket), std::move(pipes));
  });
}

absl::StatusOr<std::unique_ptr<Keeper>> Keeper::Fork(const Plan& plan, const Body& body) {
  const int workers = plan.own_workers;
  // The launcher holds two pipes and a connection for each worker, and three pipes for each host;
  // a worker, a connection for each of its peers.
  AllowDescriptors(4 * plan.workers + 3 * static_cast<int>(plan.hosts.size()) + 256);
  std::vector<OutputPipes> reading(plan.workers), writing(plan.workers);
  for (int rank = plan.first_rank; plan.starts(rank); ++rank) {
    if (!OpenPipe(reading[rank].out, writing[rank].out) ||
        !OpenPipe(reading[rank].err, writing[rank].err)) {
      return SystemError(workers);
    }
    NeverBlock(reading[rank].out);
    NeverBlock(reading[rank].err);
  }
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) return SystemError(workers);
  Descriptor ours(ends[0]), theirs(ends[1]);

  const pid_t pid = fork();
  if (pid < 0) return SystemError(workers);
  if (pid == 0) {
    ours.Close();
    reading.clear();
    Withdraw();
    body(std::move(theirs), std::move(writing));
    _exit(0);
  }
  return std::unique_ptr<Keeper>(new Keeper(pid, std::move(ours), std::move(reading)));
}

void Keeper::Send(Order order, const std::string& text) {
  const std::string message = static_cast<char>(order) + text;
  send(socket_.get(), message.data(), message.size(), MSG_NOSIGNAL);
}

void Keeper::StartWorkers(const WorkerSetup& setup) {
  Send(Order::kTemporaryFile, setup.temporary_file);
  for (const std::string& word : setup.command) Send(Order::kWord, word);
  Send(Order::kFolder, setup.folder);
  for (const auto& [name, value] : setup.variables) {
    Send(Order::kVariable, absl::StrCat(name, "=", value));
  }
  Send(Order::kStartAll);
}

void Keeper::Replace(int rank) { Send(Order::kReplace, std::to_string(rank)); }

void Keeper::StartNoMore() { Send(Order::kStartNoMore); }

void Keeper::Kill(int rank) { Send(Order::kKill, std::to_string(rank)); }

void Keeper::Signal(int signal) { Send(Order::kSignal, std::to_string(signal)); }

void Keeper::KillAll() { shutdown(socket_.get(), SHUT_WR); }

std::optional<WorkerEnd> Keeper::Receive() {
  char text[4096];
  ssize_t size = 0;
  do {
    size = recv(socket_.get(), text, sizeof text, 0);
    // A keeper that ends with an order of ours unread resets the socket, ahead of its last reports.
  } while (size < 0 && (errno == EINTR || errno == ECONNRESET));
  if (size > 0) return WorkerEnd::Decode({text, static_cast<size_t>(size)});

  socket_.Close();
  siginfo_t death{};
  if (waitid(P_PID, pid_, &death, WEXITED | WNOWAIT) == 0 && death.si_code != CLD_EXITED) {
    // The keeper itself was killed. Until it is reaped, its session's number cannot be reused.
    for (const pid_t process : AllProcesses()) {
      if (getsid(process) == pid_) kill(process, SIGKILL);
    }
  }
  waitpid(pid_, nullptr, 0);
  return std::nullopt;
}

}  // namespace peertrain::server
