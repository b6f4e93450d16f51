#include "io/subprocess.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <system_error>
#include <thread>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "base/status.h"

namespace peertrain::trainer {
namespace {

constexpr int kAnswerFd = 3;

// Takes a child's output. Unlike a pipe it never fills, so nobody has to drain it meanwhile.
class MemoryFile {
 public:
  MemoryFile() = default;
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;
  ~MemoryFile() {
    if (fd_ >= 0) close(fd_);
  }

  int fd() const { return fd_; }

  std::string Content() const {
    std::string bytes;
    char block[1 << 16];
    for (ssize_t size = 0; (size = pread(fd_, block, sizeof(block), bytes.size())) > 0;) {
      bytes.append(block, size);
    }
    return bytes;
  }

 private:
  int fd_ = memfd_create("peertrain", MFD_CLOEXEC);
};

absl::StatusOr<pid_t> Spawn(const std::vector<std::string>& command, int log_fd, int answer_fd) {
  std::vector<char*> argv(command.size() + 1);
  for (size_t i = 0; i < command.size(); ++i) argv[i] = const_cast<char*>(command[i].c_str());

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, log_fd, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, log_fd, STDERR_FILENO);
  posix_spawn_file_actions_adddup2(&actions, answer_fd, kAnswerFd);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  // Ctrl-C must reach the child even if this thread blocks it.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);

  pid_t pid = 0;
  const int error = posix_spawn(&pid, argv[0], &actions, &attributes, argv.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return absl::UnavailableError(std::generic_category().message(error));
  return pid;
}

std::string LastLine(std::string text) {
  absl::StripTrailingAsciiWhitespace(&text);
  return absl::Utf8SafeCHexEscape(text.substr(text.rfind('\n') + 1, 300));
}

}  // namespace

absl::StatusOr<std::string> RunForAnswer(const std::vector<std::string>& command,
                                         std::chrono::seconds timeout) {
  const MemoryFile log;
  const MemoryFile answer;
  if (log.fd() < 0 || answer.fd() < 0) {
    return absl::UnavailableError(std::generic_category().message(errno));
  }
  ASSIGN_OR_RETURN(const pid_t pid, Spawn(command, log.fd(), answer.fd()));

  const auto deadline = std::chrono::steady_clock::now() + timeout;
  int status = 0;
  while (waitpid(pid, &status, WNOHANG) == 0) {
    if (std::chrono::steady_clock::now() > deadline) {
      kill(pid, SIGKILL);
      waitpid(pid, &status, 0);
      return absl::DeadlineExceededError(absl::StrCat("no answer in ", timeout.count(), " s"));
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  if (status == 0) return answer.Content();
  const std::string line = LastLine(log.Content());
  return absl::UnavailableError(absl::StrCat(
      WIFEXITED(status) ? "exit status " : "killed by signal ",
      WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status), line.empty() ? "" : ", ", line));
}

}  // namespace peertrain::trainer
