#include "launch/console.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>

#include <atomic>
#include <cerrno>
#include <condition_variable>
#include <cstdlib>
#include <deque>
#include <mutex>
#include <string_view>
#include <thread>

#include "launch/descriptor.h"

namespace peertrain::server {
namespace {

constexpr char kEraseLine[] = "\r\x1b[K";
constexpr char kWrapOff[] = "\x1b[?7l";
constexpr char kWrapOn[] = "\x1b[?7h";

int FdOf(Stream stream) { return stream == Stream::kOut ? STDOUT_FILENO : STDERR_FILENO; }

// The errno, or 0.
int WriteAll(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(fd, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes.remove_prefix(written);
    } else if (errno == EAGAIN) {
      pollfd room{.fd = fd, .events = POLLOUT};
      poll(&room, 1, -1);
    } else if (errno != EINTR) {
      return errno;
    }
  }
  return 0;
}

}  // namespace

int TerminalColumns(Stream stream) {
  const char* kind = std::getenv("TERM");
  winsize size{};
  if (ioctl(FdOf(stream), TIOCGWINSZ, &size) != 0) return 0;
  if (kind != nullptr && std::string_view(kind) == "dumb") return 0;
  return size.ws_col > 0 ? size.ws_col : 80;
}

struct Console::Queue {
  struct Piece {
    Stream stream;
    std::string bytes;
  };

  void WriteUntilClosed() {
    while (true) {
      std::unique_lock lock(mutex);
      changed.wait(lock, [&] { return closed || !pieces.empty(); });
      if (closed) return;
      const Piece piece = std::move(pieces.front());
      pieces.pop_front();
      lock.unlock();

      if (piece.stream == Stream::kErr) {
        WriteAll(STDERR_FILENO, piece.bytes);
      } else if (stdout_error == 0) {
        stdout_error = WriteAll(STDOUT_FILENO, piece.bytes);
      }
      backlog -= piece.bytes.size();
      eventfd_write(progress.get(), 1);
    }
  }

  const Descriptor progress{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  std::atomic<size_t> backlog = 0;
  std::atomic<int> stdout_error = 0;

  std::mutex mutex;  // Guards what follows.
  std::condition_variable changed;
  std::deque<Piece> pieces;
  bool closed = false;
};

Console::Console() : queue_(std::make_shared<Queue>()) {
  std::thread([queue = queue_] { queue->WriteUntilClosed(); }).detach();
}

Console::~Console() {
  const std::lock_guard lock(queue_->mutex);
  queue_->closed = true;
  queue_->changed.notify_one();
}

void Console::WriteLine(Stream stream, const std::string& text) {
  ShowStatus("");
  Add(stream, text + "\n");
}

void Console::ShowStatus(const std::string& text) {
  if (!text.empty()) {
    // A status that wrapped would leave its first row behind.
    Add(Stream::kOut, std::string(kEraseLine) + kWrapOff + text + kWrapOn);
  } else if (status_shown_) {
    Add(Stream::kOut, kEraseLine);
  }
  status_shown_ = !text.empty();
}

void Console::Add(Stream stream, const std::string& bytes) {
  const std::lock_guard lock(queue_->mutex);
  if (queue_->pieces.empty() || queue_->pieces.back().stream != stream) {
    queue_->pieces.push_back({.stream = stream});
  }
  queue_->pieces.back().bytes += bytes;
  queue_->backlog += bytes.size();
  queue_->changed.notify_one();
}

size_t Console::backlog() const { return queue_->backlog; }

int Console::stdout_error() const { return queue_->stdout_error; }

int Console::progress_fd() const { return queue_->progress.get(); }

void Console::ClearProgress() {
  eventfd_t ignored = 0;
  eventfd_read(progress_fd(), &ignored);
}

}  // namespace peertrain::server
