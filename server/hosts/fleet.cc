#include "hosts/fleet.h"

#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <iterator>
#include <set>

#include "absl/strings/str_cat.h"
#include "launch/keeper_process.h"
#include "launch/process.h"

namespace peertrain::server {
namespace {

class Fleet {
 public:
  Fleet(const Plan& plan, std::vector<Outpost>& outposts, Descriptor socket,
        std::vector<OutputPipes> pipes)
      : plan_(plan), socket_(std::move(socket)), pipes_(std::move(pipes)) {
    for (Outpost& outpost : outposts) lines_.push_back({outpost});
    for (const OutputPipes& each : pipes_) {
      NeverBlock(each.out);
      NeverBlock(each.err);
    }
  }

  void Run() {
    constexpr int kTickMilliseconds = 250;
    // A host that does not confirm the killing has been cut off, and will do it by itself.
    constexpr std::chrono::seconds kToConfirm(3);
    const auto is_open = [](const Line& line) { return !line.loss; };
    while ((may_start_ || std::ranges::any_of(lines_, is_open)) &&
           !(killing_ && killing_->HasRun(kToConfirm))) {
      std::vector<pollfd> events = {{.fd = killing_ ? -1 : socket_.get(), .events = POLLIN}};
      for (Line& line : lines_) {
        if (line.loss) continue;
        line.outpost.channel.AddToPoll(events, /*reading=*/!line.unwritten);
        events.push_back({.fd = line.outpost.process.errors_fd(), .events = POLLIN});
        if (line.unwritten) events.push_back({.fd = PipeFor(*line.unwritten), .events = POLLOUT});
      }
      poll(events.data(), events.size(), kTickMilliseconds);
      if (events[0].revents != 0) Obey(ReceiveOrder(socket_.get()));
      for (Line& line : lines_) Tend(line);
    }
    RemoveTemporaryFile();
  }

 private:
  struct Line {
    Outpost& outpost;
    // Output that the launcher has no room for yet. What follows it must wait.
    std::optional<Letter> unwritten;
    std::set<int> running;
    // Why it has ended.
    std::optional<std::string> loss;
  };

  void Obey(const std::string& message) {
    if (message.empty()) return KillAll();
    const std::string text = message.substr(1);
    const auto order = static_cast<Order>(message.front());
    // Each agent has a command and a folder of its own.
    if (order == Order::kWord || order == Order::kFolder) return;
    if (order == Order::kTemporaryFile) {
      temporary_file_ = text;
      return;
    }
    const std::string naming = "PEERTRAIN_CREDENTIALS=";
    if (order == Order::kVariable && text.starts_with(naming)) {
      return SendCredentials(text.substr(naming.size()));
    }
    may_start_ &= order != Order::kStartNoMore;
    const bool for_one = order == Order::kReplace || order == Order::kKill;
    for (Line& line : lines_) {
      const Host& host = line.outpost.host;
      if (for_one && !host.runs(std::stoi(text))) continue;
      if (order == Order::kReplace) line.running.insert(std::stoi(text));
      for (int i = 0; order == Order::kStartAll && i < host.workers; ++i) {
        line.running.insert(host.first_rank + i);
      }
      if (!line.loss) line.outpost.channel.Send({Letter::Kind::kOrder, message});
    }
  }

  void SendCredentials(const std::string& path) {
    std::ifstream file(path, std::ios::binary);
    const Letter letter{Letter::Kind::kCredentials, {std::istreambuf_iterator<char>(file), {}}};
    for (Line& line : lines_) line.outpost.channel.Send(letter);
  }

  void KillAll() {
    killing_.emplace();
    may_start_ = false;
    // At once: the next launcher on this port makes a file of the same name.
    RemoveTemporaryFile();
    for (Line& line : lines_) line.outpost.channel.HangUp();
  }

  void Tend(Line& line) {
    if (!line.loss) Listen(line);
    if (!line.loss) return;
    for (const int rank : std::exchange(line.running, {}))
      Report(WorkerEnd::Lost(rank, *line.loss));
  }

  void Listen(Line& line) {
    Channel& channel = line.outpost.channel;
    channel.Exchange(/*reading=*/!line.unwritten);
    const std::string last_words = line.outpost.process.LastWords();
    while (Write(line.unwritten)) {
      std::optional<Letter> letter = channel.Take();
      if (!letter) break;
      Take(line, *std::move(letter));
    }
    if (line.unwritten) return;
    if (channel.ended()) {
      line.loss = "the connection to its host has closed" + last_words;
    } else if (channel.silence() > LongestSilence(plan_)) {
      line.loss =
          absl::StrCat("its host has been silent for ", Seconds(LongestSilence(plan_)), " s");
      channel.Close();
    }
  }

  void Take(Line& line, Letter letter) {
    if (letter.kind == Letter::Kind::kEnd) {
      const WorkerEnd end = WorkerEnd::Decode(letter.text);
      if (line.running.erase(end.rank) > 0) Report(end);
    } else if (line.outpost.host.runs(letter.rank)) {
      line.unwritten = std::move(letter);
    }
  }

  // Whether nothing is left of it.
  bool Write(std::optional<Letter>& output) const {
    if (!output) return true;
    const ssize_t size = write(PipeFor(*output), output->text.data(), output->text.size());
    if (size > 0) output->text.erase(0, size);
    if (output->text.empty() || killing_ || (size < 0 && errno != EAGAIN)) output.reset();
    return !output;
  }

  int PipeFor(const Letter& output) const {
    const OutputPipes& pipes = pipes_[output.rank];
    return (output.kind == Letter::Kind::kOut ? pipes.out : pipes.err).get();
  }

  void Report(const WorkerEnd& end) const { SendEnd(socket_.get(), end); }

  void RemoveTemporaryFile() {
    if (!temporary_file_.empty()) unlink(std::exchange(temporary_file_, {}).c_str());
  }

  const Plan& plan_;
  const Descriptor socket_;
  const std::vector<OutputPipes> pipes_;
  std::vector<Line> lines_;
  std::string temporary_file_;
  bool may_start_ = true;
  std::optional<AwakeTimer> killing_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Keeper>> ForkFleet(const Plan& plan,
                                                  std::vector<Outpost>& outposts) {
  absl::StatusOr<std::unique_ptr<Keeper>> keeper =
      Keeper::Fork(plan, [&](Descriptor socket, std::vector<OutputPipes> pipes) {
        Fleet(plan, outposts, std::move(socket), std::move(pipes)).Run();
      });
  for (Outpost& outpost : outposts) {
    outpost.channel.Close();
    outpost.process.CloseErrors();
  }
  return keeper;
}

}  // namespace peertrain::server
