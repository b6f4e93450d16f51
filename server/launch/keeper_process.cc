#include "launch/keeper_process.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <map>
#include <utility>

#include "absl/strings/numbers.h"
#include "launch/binding.h"
#include "launch/process.h"

namespace peertrain::server {
namespace {

// A child's number is not reused before we reap it, so a signal to it cannot hit a stranger.
std::vector<pid_t> Children() {
  std::vector<pid_t> children = AllProcesses();
  std::erase_if(children, [](pid_t pid) {
    siginfo_t ignored{};
    return waitid(P_PID, pid, &ignored, WEXITED | WNOHANG | WNOWAIT) != 0;
  });
  return children;
}

// In the forked child. Returns the errno when the program cannot be run.
int BecomeWorker(const Plan& plan, WorkerSetup& setup, int rank, const OutputPipes& pipes,
                 pid_t keeper) {
  // A group of its own, so that a script's `kill 0` stays within one worker.
  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != keeper) return ESRCH;
  if (rank != 0) dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  dup2(pipes.out.get(), STDOUT_FILENO);
  dup2(pipes.err.get(), STDERR_FILENO);
  const int local_rank = rank - plan.first_rank;
  setenv("PEERTRAIN_RANK", std::to_string(rank).c_str(), /*replace=*/1);
  if (plan.own_workers < plan.workers) {
    setenv("PEERTRAIN_LOCAL_RANK", std::to_string(local_rank).c_str(), /*replace=*/1);
    setenv("PEERTRAIN_LOCAL_WORKERS", std::to_string(plan.own_workers).c_str(), /*replace=*/1);
  }
  if (!plan.cores.empty()) BindTo(plan.cores[local_rank]);
  if (!setup.folder.empty() && chdir(setup.folder.c_str()) != 0) return errno;
  return Execute(setup.command);
}

void SetVariable(const std::string& assignment) {
  const size_t equals = assignment.find('=');
  const std::string name = assignment.substr(0, equals), value = assignment.substr(equals + 1);
  if (value.empty()) {
    unsetenv(name.c_str());
  } else {
    setenv(name.c_str(), value.c_str(), /*replace=*/1);
  }
}

class Workers {
 public:
  Workers(const Plan& plan, int socket, std::vector<OutputPipes> pipes)
      : plan_(plan), socket_(socket), pipes_(std::move(pipes)), groups_(plan.workers) {}

  void Obey(Order order, const std::string& text) {
    switch (order) {
      case Order::kWord:
        return setup_.command.push_back(text);
      case Order::kFolder:
        setup_.folder = text;
        return;
      case Order::kVariable:
        return SetVariable(text);
      case Order::kTemporaryFile:
        setup_.temporary_file = text;
        return;
      case Order::kStartAll:
        for (int rank = plan_.first_rank; plan_.starts(rank) && Start(rank);) ++rank;
        if (!plan_.adds_workers()) SetVariable("PEERTRAIN_ARRIVAL=replacement");
        return;
      case Order::kReplace:
        Kill(std::stoi(text));
        Start(std::stoi(text));
        return;
      case Order::kStartNoMore:
        return pipes_.clear();
      case Order::kKill:
        return Kill(std::stoi(text));
      case Order::kSignal:
        return Signal(std::stoi(text));
    }
  }

  bool may_start() const { return !pipes_.empty(); }

  void RemoveTemporaryFile() {
    if (!setup_.temporary_file.empty()) unlink(std::exchange(setup_.temporary_file, {}).c_str());
  }

  void Signal(int signal) const {
    for (const auto& worker : ranks_) kill(-worker.first, signal);
    for (const pid_t child : Children()) {
      if (!ranks_.contains(getpgid(child))) kill(child, signal);
    }
  }

  // Reports the workers that have ended. False once no child is left.
  bool Reap() {
    int status = 0;
    pid_t pid = 0;
    while ((pid = waitpid(-1, &status, WNOHANG)) > 0) {
      if (const auto worker = ranks_.extract(pid)) {
        Report({.rank = worker.mapped(), .wait_status = status});
      }
    }
    return pid == 0;
  }

 private:
  bool Start(int rank) {
    // A successful exec closes this pipe; a failed one writes its errno to it.
    Descriptor reading, writing;
    if (!OpenPipe(reading, writing)) return FailToStart(rank, errno);
    const pid_t keeper = getpid();
    const pid_t pid = fork();
    if (pid < 0) return FailToStart(rank, errno);
    int error = 0;
    if (pid == 0) {
      error = BecomeWorker(plan_, setup_, rank, pipes_[rank], keeper);
      _exit(write(writing.get(), &error, sizeof error) == sizeof error ? 126 : 127);
    }
    writing.Close();
    if (read(reading.get(), &error, sizeof error) == sizeof error) return FailToStart(rank, error);
    ranks_[pid] = rank;
    groups_[rank] = pid;
    return true;
  }

  // Only while a child of ours is in the group is its number sure to be ours.
  void Kill(int rank) const {
    const auto is_in_it = [&](pid_t child) { return getpgid(child) == groups_[rank]; };
    if (std::ranges::any_of(Children(), is_in_it)) kill(-groups_[rank], SIGKILL);
  }

  bool FailToStart(int rank, int error) const {
    Report({.rank = rank, .start_error = error});
    return false;
  }

  void Report(const WorkerEnd& end) const { SendEnd(socket_, end); }

  const Plan& plan_;
  int socket_;
  std::vector<OutputPipes> pipes_;
  WorkerSetup setup_;
  // Of the workers that have not ended.
  std::map<pid_t, int> ranks_;
  // By rank, the process group of the latest.
  std::vector<pid_t> groups_;
};

}  // namespace

std::string ReceiveOrder(int socket) {
  const ssize_t size = recv(socket, nullptr, 0, MSG_PEEK | MSG_TRUNC);
  std::string message(std::max<ssize_t>(size, 0), '\0');
  return size > 0 && recv(socket, message.data(), size, 0) == size ? message : "";
}

void SendEnd(int socket, const WorkerEnd& end) {
  const std::string text = end.Encode();
  send(socket, text.data(), text.size(), MSG_NOSIGNAL);
}

std::vector<pid_t> AllProcesses() {
  std::vector<pid_t> processes;
  DIR* folder = opendir("/proc");
  if (folder == nullptr) return processes;
  while (const dirent* entry = readdir(folder)) {
    pid_t pid = 0;
    if (absl::SimpleAtoi(entry->d_name, &pid)) processes.push_back(pid);
  }
  closedir(folder);
  return processes;
}

void RunKeeper(const Plan& plan, Descriptor socket, std::vector<OutputPipes> pipes) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGCHLD);
  const Descriptor deaths(signalfd(-1, &signals, SFD_CLOEXEC));
  prctl(PR_SET_CHILD_SUBREAPER, 1);

  if (!deaths.open()) return;

  Workers workers(plan, socket.get(), std::move(pipes));
  bool killing = false;
  while (workers.Reap() || (workers.may_start() && !killing)) {
    pollfd events[] = {{.fd = deaths.get(), .events = POLLIN},
                       {.fd = killing ? -1 : socket.get(), .events = POLLIN}};
    // Each death may hand us new orphans, so the killing goes on until none is left.
    if (killing) workers.Signal(SIGKILL);
    poll(events, 2, killing ? 50 : -1);
    signalfd_siginfo death{};
    if (events[0].revents != 0 && read(deaths.get(), &death, sizeof death) < 0) continue;
    if (events[1].revents == 0) continue;
    if (const std::string order = ReceiveOrder(socket.get()); !order.empty()) {
      workers.Obey(static_cast<Order>(order.front()), order.substr(1));
    } else {
      killing = true;
      // At once: the next launcher on this port makes a file of the same name.
      workers.RemoveTemporaryFile();
    }
  }
  workers.RemoveTemporaryFile();
}

}  // namespace peertrain::server
