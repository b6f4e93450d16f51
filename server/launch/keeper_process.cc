#include "launch/keeper_process.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <map>

#include "absl/strings/numbers.h"
#include "launch/binding.h"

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
int BecomeWorker(const Plan& plan, int rank, const OutputPipes& pipes, pid_t keeper) {
  // A group of its own, so that a script's `kill 0` stays within one worker.
  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != keeper) return ESRCH;
  if (rank != 0) dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  dup2(pipes.out.get(), STDOUT_FILENO);
  dup2(pipes.err.get(), STDERR_FILENO);
  setenv("PEERTRAIN_RANK", std::to_string(rank).c_str(), /*replace=*/1);
  if (!plan.cores.empty()) BindTo(plan.cores[rank]);

  std::signal(SIGPIPE, SIG_DFL);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);

  std::vector<std::string> command = plan.command;
  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);
  execvp(words[0], words.data());
  return errno;
}

class Workers {
 public:
  explicit Workers(int socket) : socket_(socket) {}

  bool Start(const Plan& plan, int rank, const OutputPipes& pipes) {
    // A successful exec closes this pipe; a failed one writes its errno to it.
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) return FailToStart(rank, errno);
    Descriptor reading(ends[0]), writing(ends[1]);
    const pid_t keeper = getpid();
    const pid_t pid = fork();
    if (pid < 0) return FailToStart(rank, errno);
    int error = 0;
    if (pid == 0) {
      error = BecomeWorker(plan, rank, pipes, keeper);
      _exit(write(writing.get(), &error, sizeof error) == sizeof error ? 126 : 127);
    }
    writing.Close();
    if (read(reading.get(), &error, sizeof error) == sizeof error) return FailToStart(rank, error);
    ranks_[pid] = rank;
    return true;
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
  bool FailToStart(int rank, int error) const {
    Report({.rank = rank, .start_error = error});
    return false;
  }

  void Report(const WorkerEnd& end) const { send(socket_, &end, sizeof end, MSG_NOSIGNAL); }

  int socket_;
  std::map<pid_t, int> ranks_;
};

}  // namespace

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
  sigfillset(&signals);
  sigprocmask(SIG_SETMASK, &signals, nullptr);
  sigemptyset(&signals);
  sigaddset(&signals, SIGCHLD);
  const Descriptor deaths(signalfd(-1, &signals, SFD_CLOEXEC));
  setsid();
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  // Under another name, it outlives a `killall -9 peertrain-launch`.
  prctl(PR_SET_NAME, "peertrain-keep");

  char coordinator[256] = {};
  if (!deaths.open() || recv(socket.get(), coordinator, sizeof coordinator - 1, 0) <= 0) return;
  setenv("PEERTRAIN_COORDINATOR", coordinator, /*replace=*/1);
  Workers workers(socket.get());
  for (int rank = 0; rank < pipes.size(); ++rank) {
    if (!workers.Start(plan, rank, pipes[rank])) break;
  }
  pipes.clear();

  bool killing = false;
  while (workers.Reap()) {
    pollfd events[] = {{.fd = deaths.get(), .events = POLLIN},
                       {.fd = killing ? -1 : socket.get(), .events = POLLIN}};
    // Each death may hand us new orphans, so the killing goes on until none is left.
    if (killing) workers.Signal(SIGKILL);
    poll(events, 2, killing ? 50 : -1);
    signalfd_siginfo death{};
    if (events[0].revents != 0 && read(deaths.get(), &death, sizeof death) < 0) continue;
    if (events[1].revents == 0) continue;
    int signal = 0;
    if (recv(socket.get(), &signal, sizeof signal, 0) == sizeof signal) {
      workers.Signal(signal);
    } else {
      killing = true;
    }
  }
}

}  // namespace peertrain::server
