#include "launch/relay.h"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>
#include <set>

namespace peertrain::server {
namespace {

constexpr size_t kMostBacklog = 1 << 20;
constexpr int kBytesPerRead = 64 << 10;

}  // namespace

Relay::Relay(std::vector<OutputPipes> pipes, Console& console)
    : console_(console),
      errors_(static_cast<int>(pipes.size()), [&console](int rank, const std::string& line) {
        console.WriteLine(Stream::kErr, RankPrefix(rank) + line);
      }) {
  const bool out_on_terminal = TerminalColumns(Stream::kOut) > 0;
  const bool both_on_terminal = out_on_terminal && TerminalColumns(Stream::kErr) > 0;
  for (int rank = 0; rank < pipes.size(); ++rank) {
    sources_.push_back(
        {rank, Stream::kOut, std::move(pipes[rank].out), LineSplitter(out_on_terminal)});
    sources_.push_back(
        {rank, Stream::kErr, std::move(pipes[rank].err), LineSplitter(both_on_terminal)});
  }
}

void Relay::AddToPoll(std::vector<pollfd>& events) const {
  if (console_.backlog() > kMostBacklog) return;
  for (const Source& source : sources_) {
    if (source.pipe.open()) events.push_back({.fd = source.pipe.get(), .events = POLLIN});
  }
}

void Relay::ReadReady(const std::vector<pollfd>& events) {
  std::set<int> ready;
  for (const pollfd& event : events) {
    if (event.revents != 0) ready.insert(event.fd);
  }
  for (Source& source : sources_) {
    if (ready.contains(source.pipe.get())) Read(source);
  }
}

void Relay::Drain(int rank) {
  for (Source& source : sources_) {
    if (source.rank == rank) Drain(source);
  }
}

void Relay::StartAnew(int rank) {
  for (Source& source : sources_) {
    if (source.rank == rank) Pass(source, source.splitter.Finish());
  }
  errors_.StartAnew(rank);
}

void Relay::Finish() {
  for (Source& source : sources_) {
    Drain(source);
    Close(source);
  }
}

bool Relay::all_closed() const {
  return std::none_of(sources_.begin(), sources_.end(),
                      [](const Source& source) { return source.pipe.open(); });
}

bool Relay::Read(Source& source) {
  char bytes[kBytesPerRead];
  const ssize_t size = read(source.pipe.get(), bytes, sizeof bytes);
  if (size > 0) {
    Pass(source, source.splitter.Feed({bytes, static_cast<size_t>(size)}));
  } else if (size == 0 || (errno != EAGAIN && errno != EINTR)) {
    Close(source);
  }
  return size > 0;
}

void Relay::Drain(Source& source) {
  // No more than the pipe holds, in case some other process is still writing.
  const int capacity = fcntl(source.pipe.get(), F_GETPIPE_SZ);
  for (int done = 0; done < capacity && Read(source);) done += kBytesPerRead;
}

void Relay::Close(Source& source) {
  source.pipe.Close();
  Pass(source, source.splitter.Finish());
}

void Relay::Pass(const Source& source, std::vector<Line> lines) {
  const std::string prefix = RankPrefix(source.rank);
  const auto now = std::chrono::steady_clock::now();
  for (Line& line : lines) {
    if (line.transient) {
      console_.ShowStatus(line.text.empty() ? "" : prefix + line.text);
    } else if (source.stream == Stream::kOut) {
      console_.WriteLine(Stream::kOut, prefix + line.text);
    } else {
      errors_.Add(source.rank, std::move(line.text), now);
    }
  }
}

}  // namespace peertrain::server
