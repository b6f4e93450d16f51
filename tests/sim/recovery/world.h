#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "coordinator/job.h"
#include "protocol/participant.h"
#include "protocol/snapshotter.h"
#include "sim/recovery/schedule.h"
#include "sim/workload.h"
#include "support/vector_blob.h"

namespace peertrain::test {

class Process;

// All that there is of a job at a pause.
struct Picture {
  // In a snapshot's canonical order, so with the optimizer's state.
  std::vector<float> floats;
  // What workers have pulled.
  std::vector<float> values;
  double loss = 0;
  std::string user_state;
};
// By the count of batches.
using Pictures = std::map<int64_t, Picture>;

// What happened in a run, to show that faults land and every path is taken.
struct Census {
  std::map<FaultKind, int> landed;
  int from_memory = 0;
  int from_checkpoint = 0;
  int from_start = 0;
  int64_t events = 0;
};

// Processes, the production coordinator's Job, a network, a launcher and a disk, on one seeded
// clock. A run fails when the job fails or hangs, when a pause differs from the reference, or when
// the loss of a single worker costs the last snapshot.
class World {
 public:
  // Without a reference it compares nothing; a lone worker's pictures then make one.
  World(const FaultSchedule& schedule, Workload& workload, const Pictures* reference);
  ~World();

  absl::Status Run();
  const Pictures& pictures() const { return pictures_; }
  const Census& census() const { return census_; }

  // For processes.
  const FaultSchedule& schedule() const { return schedule_; }
  Workload& workload() { return workload_; }
  Dice& dice() { return dice_; }
  double now() const { return now_; }
  JobLayout LayoutFor(int rank, int workers) const;
  ParticipantSpec SpecFor(const JobLayout& layout);
  void NoteBatch(int64_t batch);
  absl::Status CheckPause(Node& node, const SnapshotLayout& layout, const std::string& user_state);
  absl::Status Finish(const JobStats& stats);

  // Makes a call to the coordinator, unless it has one. Each way, a call keeps its order.
  void Connect(uint64_t process);
  void Tell(uint64_t process, std::function<void(server::Job&, server::CallId)> message);
  // Peers' messages keep none.
  void Send(uint64_t from, uint64_t to, Message message);
  void HangUp(uint64_t process, uint32_t epoch);
  bool IsCut(uint64_t a, uint64_t b) const { return cuts_.contains(std::minmax(a, b)); }

  struct Stored {
    Bookmark bookmark;
    std::shared_ptr<Blob> floats;
  };
  void BecomeWriter(uint64_t process) { writer_ = process; }
  // A name, or "".
  std::string NewestCheckpoint();
  const Stored& Checkpoint(const std::string& name) const { return disk_[std::stoi(name)]; }
  void WriteCheckpoint(uint64_t process, const absl::StatusOr<WholeSnapshot>& snapshot,
                       const std::function<void(const absl::Status&)>& then);

 private:
  using Event = std::function<absl::Status()>;
  struct Seat {
    std::unique_ptr<Process> process;
    // Nothing reaches it, and it does nothing, before then.
    double frozen_until = 0;
    // It computes, but its messages are lost.
    double isolated_until = 0;
    double pace = 1;
    bool has_turn = false;
    // 0 when it has none.
    server::CallId call = 0;
    double last_up = 0;
    double last_down = 0;
  };

  // In world.cc.
  void At(double time, Event event) { events_.emplace(time, std::move(event)); }
  // It is dropped if the process is dead by then.
  void AtProcess(double time, uint64_t process, std::function<absl::Status(Process&)> event);
  double Latency();
  void GiveTurn(uint64_t process);
  absl::Status SendReplies();
  absl::Status CheckWelcome(const Membership& membership);
  void Tick();

  // In world_faults.cc.
  void StartJob(int workers);
  void StartCoordinator(int workers);
  void Spawn(int rank, int workers, Arrival arrival);
  void Kill(uint64_t process);
  void DropCall(uint64_t process, double noticed_after);
  absl::Status Strike(FaultKind kind);

  const FaultSchedule& schedule_;
  Workload& workload_;
  const Pictures* const reference_;
  Dice dice_;
  double now_ = 0;
  std::multimap<double, Event> events_;

  std::optional<server::Job> job_;
  int founders_ = 0;
  std::map<uint64_t, Seat> seats_;
  uint64_t next_process_ = 1;
  // The current coordinator's open calls.
  std::map<server::CallId, uint64_t> calls_;
  server::CallId next_call_ = 1;
  std::set<std::pair<uint64_t, uint64_t>> cuts_;
  std::vector<Stored> disk_;
  uint64_t writer_ = 0;

  std::vector<Fault> faults_;
  // The snapshot that the coordinator settled last, while it should still be whole.
  std::optional<Manifest> settled_;
  Pictures pictures_;
  Census census_;
  bool finished_ = false;
};

}  // namespace peertrain::test
