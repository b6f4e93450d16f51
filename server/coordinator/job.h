#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "protocol/membership.h"

namespace peertrain::server {

// Names one worker's call. Never reused.
using CallId = uint64_t;

struct Gathered {
  uint64_t round = 0;
  std::vector<std::string> values;
};

// A message to send. A status is a dismissal, the last message of each of these calls.
struct Reply {
  std::vector<CallId> to;
  std::variant<Membership, Gathered, absl::Status> body;
};

// The first thing that went wrong in a job.
struct Failure {
  enum class Kind {
    kLost,         // Its call ended without a Leave.
    kNeverJoined,  // Its process ended while others needed it.
    kLeftEarly,    // It left with OK while others needed it.
    kReported,     // It left with an error, or broke the protocol.
    kLate,         // Another worker gave up waiting for it.
    kDiffers,      // The workers' facts differ, which is no one rank's fault.
  };
  Kind kind = Kind::kLost;
  // -1 for kDiffers.
  int rank = -1;
  // Names the rank and cause. An error that a worker reported keeps its code.
  absl::Status status;
};

// The coordinator's rules for one job, as coordinator.proto lays them down.
//
// Does no I/O and reads no clock: the caller feeds it events and sends what TakeReplies returns.
// Once a call has been dismissed, only its Disconnect may follow. Not thread-safe.
class Job {
 public:
  // Requires workers >= 1.
  Job(uint64_t id, int workers);

  void Join(CallId call, Application application);
  void Contribute(CallId call, uint64_t job, uint32_t epoch, uint64_t round, std::string value);
  void GiveUp(CallId call, uint64_t round);
  void Leave(CallId call, const absl::Status& outcome);
  // The call sent something that the protocol does not allow.
  void Reject(CallId call, const std::string& what_it_did);
  void Disconnect(CallId call);
  // From whoever started the workers: if this rank has not joined, it never will.
  void ProcessEnded(int rank);

  std::vector<Reply> TakeReplies();

  uint64_t id() const { return id_; }
  // 0 until all workers have joined.
  uint32_t epoch() const { return epoch_; }
  // Whether the job has failed, or all workers have left.
  bool over() const;
  const std::optional<Failure>& failure() const { return failure_; }

 private:
  enum class Presence { kExpected, kPresent, kLeft, kNeverComing };
  struct Seat {
    Presence presence = Presence::kExpected;
    // Whether it has done its part of round_ and waits for the others.
    bool waiting = false;
    std::string value;
  };

  absl::Status Admissible(const Application& application) const;
  // Completes the round when everyone waits, and fails the job when that can no longer happen.
  void Advance();
  void CompleteRound();
  void Fail(Failure::Kind kind, int rank, absl::Status status);
  absl::Status DismissalAfterFailure(bool waiting) const;
  void Dismiss(CallId call, absl::Status status);

  uint64_t id_;
  uint32_t epoch_ = 0;
  // Round 0 is the join.
  uint64_t round_ = 0;
  std::vector<Seat> seats_;
  std::vector<Application> applications_;
  // The calls of the workers that are present.
  std::map<CallId, int> ranks_;
  std::optional<Failure> failure_;
  std::vector<Reply> replies_;
};

}  // namespace peertrain::server
