#include "hosts/child.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "launch/process.h"

namespace peertrain::server {

absl::StatusOr<Child> Child::Start(std::vector<std::string> command, Descriptor input) {
  Child child;
  Descriptor output, errors;
  const pid_t parent = getpid();
  const bool piped = (input.open() || OpenPipe(input, child.input_)) &&
                     OpenPipe(child.output_, output) && OpenPipe(child.errors_, errors);
  const pid_t pid = piped ? fork() : -1;
  if (pid < 0) {
    return absl::ResourceExhaustedError(
        absl::StrCat("cannot start ", command.front(), ": ", std::strerror(errno)));
  }
  if (pid == 0) {
    setsid();
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent) _exit(1);
    dup2(input.get(), STDIN_FILENO);
    dup2(output.get(), STDOUT_FILENO);
    dup2(errors.get(), STDERR_FILENO);
    const int error = Execute(command);
    dprintf(STDERR_FILENO, "cannot run %s: %s\n", command.front().c_str(), std::strerror(error));
    _exit(1);
  }
  child.pid_ = pid;
  NeverBlock(child.errors_);
  return child;
}

Child::Child(Child&& other) noexcept
    : pid_(std::exchange(other.pid_, 0)),
      input_(std::move(other.input_)),
      output_(std::move(other.output_)),
      errors_(std::move(other.errors_)),
      said_(std::move(other.said_)) {}

Child::~Child() {
  if (pid_ == 0) return;
  // It may not have made its group yet.
  kill(pid_, SIGKILL);
  kill(-pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

std::string Child::LastWords() {
  constexpr size_t kMostBytes = 1000;
  said_ += ReadAvailable(errors_);
  said_.erase(0, said_.size() - std::min(said_.size(), kMostBytes));
  std::string lines;
  for (const absl::string_view line :
       absl::StrSplit(said_, absl::ByAnyChar("\r\n"), absl::SkipWhitespace())) {
    lines += "\n  ";
    for (const char c : line) lines += absl::ascii_iscntrl(c) ? '?' : c;
  }
  return lines;
}

std::optional<bool> Child::Succeeded() const {
  // It is not reaped, so that its number stays ours to kill.
  siginfo_t end{};
  if (waitid(P_PID, pid_, &end, WEXITED | WNOHANG | WNOWAIT) != 0) return false;
  if (end.si_pid == 0) return std::nullopt;
  return end.si_code == CLD_EXITED && end.si_status == 0;
}

std::string ShellQuote(const std::string& word) {
  const auto plain = [](char c) {
    return absl::ascii_isalnum(c) ||
           std::string_view("-_./:,=@+").find(c) != std::string_view::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, plain)) return word;
  return absl::StrCat("'", absl::StrReplaceAll(word, {{"'", R"('\'')"}}), "'");
}

std::vector<std::string> OverSsh(const std::vector<std::string>& ssh, const std::string& host,
                                 const std::string& script) {
  std::vector<std::string> command = ssh;
  // A terminal would garble the bytes, and there is none to ask for a password on.
  command.insert(command.end(),
                 {"-T", "-o", "BatchMode=yes", "-o", "RemoteCommand=none", "-o",
                  "ServerAliveInterval=20", "--", host, "exec sh -c " + ShellQuote(script)});
  return command;
}

}  // namespace peertrain::server
