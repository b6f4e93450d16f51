// What a launcher and its agent on a host say to each other, over the agent's stdin and stdout.
#pragma once

#include <poll.h>

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "launch/descriptor.h"
#include "launch/plan.h"
#include "transport/awake_timer.h"

namespace peertrain::server {

// The hidden argument with which the launcher starts itself as an agent.
inline constexpr char kAgentFlag[] = "--agent";
// An agent's first line is this and its Dialect. What a login script prints before it is skipped.
inline constexpr char kGreeting[] = "peertrain-agent ";
std::string Dialect();

struct Letter {
  enum class Kind : char {
    kPing,
    // From the agent: its usable cores, its folder and the address at which ssh reached it.
    kHello,
    // To it: an Assignment. It answers with the reason why it cannot, or with no text.
    kAssignment,
    kAnswer,
    // To it: the credentials' file, and a message for its keeper.
    kCredentials,
    kOrder,
    // From it: a worker's output, and a WorkerEnd.
    kOut,
    kErr,
    kEnd,
  };
  Kind kind = Kind::kPing;
  std::string text;
  int rank = 0;
};

// Letters in both directions. It never blocks.
class Channel {
 public:
  Channel(Descriptor in, Descriptor out);

  void Send(const Letter& letter);
  // For the greeting.
  void SendLine(const std::string& line);
  // Waits for input only if `reading`.
  void AddToPoll(std::vector<pollfd>& events, bool reading = true) const;
  // Writes and reads what it can, and pings. Call it at least once a second. Time in which it is
  // not `reading` is no silence of the other side's.
  void Exchange(bool reading = true);

  // The rest of the first whole line that has `start` in it. All up to there is dropped.
  std::optional<std::string> TakeLineAfter(const std::string& start);
  // Pings are skipped.
  std::optional<Letter> Take();

  size_t backlog() const { return outgoing_.size(); }
  // Whether nothing more will come.
  bool ended() const { return !in_.open(); }
  std::chrono::milliseconds silence() { return clock_.awake() - heard_at_; }
  // The other side sees the end of its input.
  void HangUp() { out_.Close(); }
  void Close();

 private:
  Descriptor in_, out_;
  std::string incoming_, outgoing_;
  AwakeTimer clock_;
  std::chrono::milliseconds heard_at_{0}, pinged_at_{0};
};

// The text of a letter with several fields, none of which holds a zero byte.
std::string JoinFields(const std::vector<std::string>& fields);
std::vector<std::string> SplitFields(const std::string& text);

// One host's part of a job.
struct Assignment {
  // Its ranks, threads, GPUs, binding, heartbeat, variables and command.
  Plan plan;
  std::string folder;

  std::string Encode() const;
  static std::optional<Assignment> Decode(const std::string& text);
};

// After this much silence, each side takes the other for gone.
std::chrono::milliseconds LongestSilence(const Plan& plan);

}  // namespace peertrain::server
