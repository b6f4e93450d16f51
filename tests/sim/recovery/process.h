#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>

#include "coordinator/job.h"
#include "protocol/participant.h"
#include "protocol/snapshotter.h"
#include "sim/metered_device.h"
#include "sim/recovery/world.h"

namespace peertrain::test {

// A worker's process. It drives the production Participant and Snapshotter through the epochs as
// the actor does, in steps between which anything else can happen.
class Process {
 public:
  Process(World& world, uint64_t id, Application application);

  uint64_t id() const { return application_.member.process; }
  const Application& application() const { return application_; }
  // The one whose peers it can talk to, or 0.
  uint32_t epoch() const { return epoch_; }
  // Whether it has had that epoch's Welcome.
  bool HasSeen(uint32_t epoch) const { return latest_epoch_ >= epoch; }
  bool finished() const { return phase_ == Phase::kFinished; }
  std::string Describe() const;

  // One step of the user's thread. True if it may have another to take at once.
  absl::StatusOr<bool> Step();
  absl::Status Receive(Message message);
  void Hear(const server::Reply& reply);
  void LoseCoordinator();
  void LosePeer(uint64_t process, uint32_t epoch);
  void Depart() { departing_ = true; }
  void FailBlobs(int count) { failing_blobs_ = count; }

 private:
  enum class Phase {
    kOutside,
    kApplying,
    kRestoring,
    kBetweenTasks,
    kInBatch,
    kInRound,
    kFinished
  };

  void Apply();
  absl::Status Enter();
  absl::Status Build(const std::string& checkpoint);
  absl::Status GoOn();
  void Tend();
  void Prepare();
  absl::Status BeginBatch();
  void EndBatch();
  absl::Status BeginPause();
  absl::Status EndPause();
  void Gather(const std::string& value, std::function<absl::Status(const std::string& first)> then);
  absl::Status Flush();
  server::Job::Origin From(server::CallId call) const { return {call, layout_.job, latest_epoch_}; }

  World& world_;
  Application application_;
  int failing_blobs_ = 0;
  Snapshotter snapshotter_;
  Phase phase_ = Phase::kOutside;
  bool departing_ = false;
  uint32_t latest_epoch_ = 0;
  // The pauses that it has been through, which is the user's own state.
  std::string state_;
  std::vector<uint64_t> unreachable_;

  // What the coordinator has said.
  std::optional<Membership> welcome_;
  std::optional<std::string> gathered_;
  std::deque<Settlement> settlements_;
  bool interrupted_ = false;
  bool hurried_ = false;

  // Of the epoch.
  uint32_t epoch_ = 0;
  Membership membership_;
  JobLayout layout_;
  bool lost_peer_ = false;
  bool active_ = false;
  bool stopping_ = false;
  bool told_of_departure_ = false;
  double snapshot_at_ = 0;
  std::optional<Bookmark> origin_;
  std::optional<Agenda> agenda_;
  uint64_t round_ = 0;
  std::function<absl::Status(const std::string&)> after_round_;
  int64_t batch_ = 0;
  MeteredDevice device_;
  std::unique_ptr<Participant> participant_;
};

}  // namespace peertrain::test
