#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "coordinator/roster.h"
#include "protocol/membership.h"

namespace peertrain::server {

struct Gathered {
  uint64_t round = 0;
  std::vector<std::string> values;
};
struct Regroup {
  std::string cause;
};
struct Hurry {};
struct Noted {};
struct Warning {
  std::string text;
};

// A message to send. A status is a dismissal, the last message of each of these calls.
struct Reply {
  std::vector<CallId> to;
  std::variant<Membership, Gathered, Regroup, Hurry, Settlement, Noted, Warning, Description,
               absl::Status>
      body;
  uint32_t epoch = 0;
};

// The first thing that went wrong in a job, and could not be made good.
struct Failure {
  enum class Kind {
    kLost,         // Its call ended before the job began, or left too few to go on.
    kNeverJoined,  // Its process ended while others needed it.
    kLeftEarly,    // It left with OK while others needed it.
    kReported,     // It left with an error.
    kLate,         // Another worker gave up waiting for it.
    kDiffers,      // The workers' facts differ, which is no one rank's fault.
    kHopeless,     // Going on would only fail again, as when a batch kills its workers.
  };
  Kind kind = Kind::kLost;
  // The one that it was started with; -1 for none of the job's own launcher.
  int rank = -1;
  // Names the rank and cause. An error that a worker reported keeps its code.
  absl::Status status;
};

enum class JobState {
  // The founders have not all joined.
  kFounding,
  kRunning,
  // A worker has finished; the others are about to.
  kDone,
  kStopped,
  kFailed,
};

inline constexpr std::chrono::seconds kDefaultStallWarning{30};

struct JobRules {
  int workers = 1;
  int min_workers = 1;
  // How long the job waits when it has too few workers; ten times that for replacements that the
  // launcher has started, which may have much to load.
  std::chrono::milliseconds patience = std::chrono::seconds(60);
  // Its command, folder and heartbeat.
  Description description;
  // For messages: where it listens, and each founder's host if that is known.
  std::string address;
  std::vector<std::string> hosts;
  std::chrono::milliseconds stall_warning = kDefaultStallWarning;
  bool traced = false;
  // It runs within rank 0. So it leaves its warnings to a worker, and takes over no earlier job,
  // in which its own process would have no place.
  bool in_worker = false;
};

struct TracedSpans {
  Member member;
  std::vector<TraceSpan> spans;
};

// The coordinator's rules for one job, as coordinator.proto lays them down.
//
// Does no I/O and reads no clock: the caller feeds it events and sends what TakeReplies returns.
// Once a call has been dismissed, its messages are ignored. Not thread-safe.
class Job {
 public:
  // What a message says of itself.
  struct Origin {
    CallId call = 0;
    uint64_t job = 0;
    uint32_t epoch = 0;
  };

  // `id` is random, and not 0.
  Job(uint64_t id, JobRules rules);

  void Join(CallId call, Application application);
  void Inquire(CallId call, const Inquiry& inquiry);
  void Contribute(const Origin& from, uint64_t round, std::string value);
  void Hold(const Origin& from, Held held);
  void Attempt(const Origin& from, int64_t batch);
  void Saved(const Origin& from, const absl::Status& outcome);
  void Hear(CallId call, Pulse pulse);
  void GiveUp(CallId call, uint64_t round);
  void Depart(CallId call);
  void Leave(CallId call, const absl::Status& outcome);
  // The call sent something that the protocol does not allow.
  void Reject(CallId call, const std::string& what_it_did);
  void Disconnect(CallId call);
  // Time from any fixed moment, which never goes back.
  void Tick(std::chrono::milliseconds now);

  // From whoever started the workers. A founder with this rank that has not joined never will, and
  // `alive` of its processes are left, replacements included; unset where others start some too.
  void ProcessEnded(int rank, std::optional<int> alive);
  // Ends the job, after a checkpoint if it has a folder for them.
  void Stop();

  // For the user: to TakeWarnings, or with JobRules::in_worker to the member of this rank.
  void Warn(std::string text, int rank = 0);

  std::vector<Reply> TakeReplies();
  std::vector<std::string> TakeWarnings();
  std::vector<TracedSpans> TakeSpans();
  Description Describe(bool with_members) const;

  uint64_t id() const { return id_; }
  JobState state() const { return state_; }
  // 0 before the first.
  uint32_t epoch() const { return epoch_; }
  // Until then, a pair that cannot connect fails the job, and is not evicted.
  bool has_connected() const { return has_connected_; }
  // Whether the job has ended, and no member is left to hear of it.
  bool over() const;
  const std::optional<Failure>& failure() const { return failure_; }
  // OK until it has failed, or has been stopped; the latter is Cancelled and says what was saved.
  absl::Status outcome() const { return failure_ ? failure_->status : stop_outcome_; }
  // The ranks that the latest epoch's members were started with, but for extra workers.
  const std::set<int>& last_members() const { return last_members_; }

 private:
  using Time = std::chrono::milliseconds;

  // In job.cc: an epoch's life.
  // Null if the message is to be ignored or was refused.
  Attendee* MemberFor(const Origin& from);
  void CompleteRound();
  void Settle(Settlement settlement);
  void HurryIfNeeded();
  void GiveUpHurry(const std::string& failure);
  void Lose(CallId call, const std::string& cause);
  void EndEpoch(const std::string& cause);
  void Advance();
  void End(JobState state);
  void Fail(Failure::Kind kind, int rank, absl::Status status);
  void StopWith(absl::Status outcome);
  absl::Status DismissalAfterEnd(bool waiting) const;
  void Dismiss(CallId call, absl::Status status);
  void Tell(std::vector<CallId> calls, decltype(Reply::body) body);
  std::vector<CallId> Members() const;

  // In job_watching.cc: what people are told.
  void WarnOfStall();
  // "ranks 2, 3 on b"
  std::string NameFounders(const std::set<int>& ranks) const;

  // In job_forming.cc: how one begins.
  absl::Status Admit(const Application& application);
  absl::Status AdmitFounder(const Application& application) const;
  absl::Status CheckFacts(const Application& application) const;
  absl::Status CheckProgram(const Application& application) const;
  void Adopt(const Application& application);
  void Learn(const Past& past);
  void Found();
  void Form();
  void LetDepartersGo();
  // Whether parts of the last snapshot are missing, and their holders may yet come back.
  bool AwaitsHolders();
  // Why these are too few to go on; empty if they are enough.
  std::string Shortage(bool without_departers) const;
  void Welcome();
  void AnswerInquiries();

  const JobRules rules_;
  // Makes the snapshots' ids differ from those of the coordinator before a restart.
  const uint64_t incarnation_;
  uint64_t id_;
  JobState state_ = JobState::kFounding;
  Time now_{0};
  Roster roster_;
  std::map<CallId, Inquiry> inquirers_;
  std::set<int> never_coming_;
  std::optional<int> launched_;

  // Whether the heritage is known, if only as nothing.
  bool told_ = false;
  std::optional<Heritage> heritage_;
  std::string home_;
  std::string program_;
  bool has_checkpoints_ = false;
  // Their folder at home, if it is known.
  std::string folder_;
  std::optional<Manifest> manifest_;
  // Whether any epoch has completed a round.
  bool under_way_ = false;
  // Whether any has completed its second, before which all of its pairs have connected.
  bool has_connected_ = false;
  bool has_met_cut_ = false;

  uint32_t epoch_ = 0;
  std::set<int> last_members_;
  std::set<int> last_extras_;
  // Between an epoch's end and the next one's Welcome.
  bool forming_ = false;
  std::string cause_;
  // Since when it has had too few workers, and too few parts of the snapshot.
  std::optional<Time> short_since_;
  std::optional<Time> broken_since_;
  // After a restart: how many the last epoch had, and how long they have to come back.
  int returning_ = 0;
  Time returning_until_{0};
  uint64_t round_ = 1;
  uint32_t serial_ = 1;
  bool hurried_ = false;
  bool stopping_ = false;
  bool awaiting_checkpoint_ = false;

  int last_lost_ = -1;
  // By process, the batch in which it was lost, unless it has come back.
  std::map<uint64_t, int64_t> deaths_;
  // Epochs that have ended with nobody lost, since the job last got further.
  int fruitless_epochs_ = 0;
  Time progressed_at_{0};
  Time careful_until_{0};

  Time next_look_{0};
  // The stalls that have been told of in a row. Each must be twice as long as the last.
  int stall_warnings_ = 0;
  std::vector<std::string> warnings_;
  std::vector<TracedSpans> spans_;

  std::optional<Failure> failure_;
  absl::Status stop_outcome_;
  std::vector<Reply> replies_;
};

}  // namespace peertrain::server
