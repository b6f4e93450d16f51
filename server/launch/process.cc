#include "launch/process.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/signalfd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstring>

#include "absl/strings/str_cat.h"

namespace peertrain::server {

bool OpenPipe(Descriptor& reading, Descriptor& writing) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return false;
  reading = Descriptor(ends[0]);
  writing = Descriptor(ends[1]);
  return true;
}

void NeverBlock(const Descriptor& descriptor) { fcntl(descriptor.get(), F_SETFL, O_NONBLOCK); }

std::string ReadAvailable(Descriptor& from) {
  if (!from.open()) return "";
  char bytes[64 << 10];
  const ssize_t size = read(from.get(), bytes, sizeof bytes);
  if (size > 0) return {bytes, static_cast<size_t>(size)};
  if (size == 0 || (errno != EAGAIN && errno != EINTR)) from.Close();
  return "";
}

std::string ReadToEnd(Descriptor from) {
  std::string text;
  while (from.open()) text += ReadAvailable(from);
  return text;
}

int Execute(std::vector<std::string>& command) {
  std::signal(SIGPIPE, SIG_DFL);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);

  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);
  execvp(words[0], words.data());
  return errno;
}

absl::StatusOr<Descriptor> CatchSignals() {
  std::signal(SIGPIPE, SIG_IGN);
  // An inherited SIG_IGN would make the kernel throw exit statuses away.
  std::signal(SIGCHLD, SIG_DFL);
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

int AwaitStopSignal(int signals, int milliseconds) {
  pollfd event{.fd = signals, .events = POLLIN};
  signalfd_siginfo info{};
  if (poll(&event, 1, milliseconds) != 1 || read(signals, &info, sizeof info) < 0) return 0;
  if (info.ssi_signo != SIGTSTP) return static_cast<int>(info.ssi_signo);
  raise(SIGSTOP);
  return 0;
}

void AllowDescriptors(int wanted) {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur >= wanted) return;
  limit.rlim_cur = std::min<rlim_t>(wanted, limit.rlim_max);
  setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace peertrain::server
