#include "launch/keeper.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstring>

#include "base/status.h"
#include "launch/keeper_process.h"

namespace peertrain::server {
namespace {

absl::Status SystemError(int workers) {
  return absl::ResourceExhaustedError(
      absl::StrCat("cannot start ", workers, " workers: ", std::strerror(errno),
                   "; start fewer, or raise the limits that `ulimit -a` shows"));
}

// The launcher holds two pipes and a connection for each worker, and each worker a connection for
// each of its peers. The usual soft limit of 1024 is raised only when that could reach it.
void AllowEnoughDescriptors(int workers) {
  const rlim_t wanted = 4 * static_cast<rlim_t>(workers) + 256;
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur >= wanted) return;
  limit.rlim_cur = std::min(wanted, limit.rlim_max);
  setrlimit(RLIMIT_NOFILE, &limit);
}

bool OpenPipe(Descriptor& reading, Descriptor& writing) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return false;
  reading = Descriptor(ends[0]);
  writing = Descriptor(ends[1]);
  return fcntl(ends[0], F_SETFL, O_NONBLOCK) == 0;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Keeper>> Keeper::Fork(const Plan& plan) {
  const int workers = plan.workers;
  AllowEnoughDescriptors(workers);
  std::vector<OutputPipes> reading(workers), writing(workers);
  for (int rank = 0; rank < workers; ++rank) {
    if (!OpenPipe(reading[rank].out, writing[rank].out) ||
        !OpenPipe(reading[rank].err, writing[rank].err)) {
      return SystemError(workers);
    }
  }
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) return SystemError(workers);
  Descriptor ours(ends[0]), theirs(ends[1]);

  // An inherited SIG_IGN would make the kernel throw exit statuses away.
  std::signal(SIGCHLD, SIG_DFL);
  const pid_t pid = fork();
  if (pid < 0) return SystemError(workers);
  if (pid == 0) {
    ours.Close();
    reading.clear();
    RunKeeper(plan, std::move(theirs), std::move(writing));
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
  WorkerEnd end;
  ssize_t size = 0;
  do {
    size = recv(socket_.get(), &end, sizeof end, 0);
    // A keeper that ends with an order of ours unread resets the socket, ahead of its last reports.
  } while (size < 0 && (errno == EINTR || errno == ECONNRESET));
  if (size == sizeof end) return end;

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
