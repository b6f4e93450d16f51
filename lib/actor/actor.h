#pragma once

#include <chrono>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "actor/checkpointer.h"
#include "actor/collectives.h"
#include "actor/exchange.h"
#include "actor/protection.h"
#include "actor/signal_catcher.h"
#include "actor/time_book.h"
#include "device/device.h"
#include "peertrain/worker.h"
#include "transport/coordinator_link.h"

namespace peertrain {

// What stands behind Worker, Batch and Pause: it joins the job, and takes it from task to task as
// the user asks. All calls come from the user's one thread.
class Actor {
 public:
  static absl::StatusOr<std::unique_ptr<Actor>> Join(const Model& model, const Optimizer& optimizer,
                                                     const JobOptions& options);

  ~Actor();

  // As in Worker. Batches are in actor_batch.cc, and pauses in actor_pause.cc.
  std::optional<int64_t> next_batch() const;
  absl::Status Prefetch(const RowNames& names);
  absl::StatusOr<Batch> BeginBatch(const RowNames& names);
  absl::StatusOr<Pause> BeginPause();
  absl::Status Finish();
  bool done() const { return state_ == State::kDone; }
  void ReleaseCheckpointFolder() {
    if (done()) checkpointer_.Release();
  }
  // Ends the job, unless it has ended, and returns how it did.
  absl::Status Conclude(absl::Status outcome);
  // The same for any error but a Rollback, after which it enters the next epoch.
  absl::Status EndJobOn(const absl::Status& status);
  // Calls `stretch` until the job is done, and enters a new epoch only between two calls.
  absl::Status Run(const std::function<absl::Status()>& stretch);

  bool in_batch(int64_t index) const { return state_ == State::kInBatch && open_batch_ == index; }
  // Errors of `call`, unless that batch or pause is open, or none is.
  absl::Status CheckInBatch(const std::string& call, int64_t index) const;
  absl::Status CheckInPause(const std::string& call, int64_t number) const;
  absl::Status CheckBetweenTasks(const char* call) const;
  // Keeps the error of a call that has no status to return, for the end of the task.
  void NoteMisuse(const absl::Status& status) { misuse_.Update(status); }
  // Of the open batch. It takes no lock: only the user's thread changes them.
  std::span<const uint32_t> RowsOf(Param table) const { return pusher_->RowsOf(table.index); }
  bool WasNamed(Param table) const { return open_tables_.contains(table.index); }
  // These require an open batch, and a `param` of the model.
  int64_t BatchVersion(Param param) const;
  const float* BatchValues(Param param) const;
  // Not zeroed for a caller that is `to_fill` all of it. FailedPrecondition after its Push.
  absl::StatusOr<float*> BatchGradient(Param param, bool to_fill);
  void Push(Param param);
  absl::Status EndBatch(BatchResult result);
  // Calls it, and counts the time as spent on data even within a batch.
  RowNames NameRows(const std::function<RowNames(int64_t)>& name_rows, int64_t batch);
  void Stop() { stop_ = true; }
  absl::Status EndPause() { return EndPause(Vote::kGoOn); }

  // Calls run(collectives, call) as Worker's collective calls are to be run.
  using Collective = std::function<absl::Status(Collectives&, const std::string& call)>;
  absl::Status Together(const std::string& call, const Collective& run);
  // In a pause: gives all workers the values that fill(offset, slice) makes on rank `root`.
  using Fill = std::function<absl::Status(int64_t offset, std::span<float> slice)>;
  absl::Status Assign(Param param, int root, const Fill& fill);
  // In a pause: the pieces side by side, from their owners.
  absl::StatusOr<std::vector<float>> Fetch(std::vector<Piece> pieces, Weights weights);
  // Of a parameter that is not sparse, in a pause or after the job has ended well.
  TensorView<const float> Values(Param param) const;
  TensorView<const float> HostValues(Param param);
  bool succeeded() const { return done() && outcome_.ok(); }

  const Model& model() const { return model_; }
  const JobOptions& options() const { return options_; }
  const JobLayout& layout() const { return layout_; }
  // Of the node that peers talk to.
  const ShardPlan& plan() const { return *plan_; }
  const std::vector<int>& OwnersOf(Param param) const { return owners_[param.index]; }
  bool has_averages() const { return rule_.average_decay().has_value(); }
  const std::vector<WorkerInfo>& workers() const { return workers_; }
  Device& device() { return *device_; }
  JobStats job_stats() const;
  WorkerStats worker_stats() const;

 private:
  enum class State { kBetweenTasks, kInBatch, kInPause, kDone };
  // A pause ends the job when one worker says kStop, or all say kFinish.
  enum class Vote : char { kGoOn, kFinish, kStop };
  struct Tally {
    int64_t version = 0;
    JobStats stats;
  };
  // The counts at a pulse.
  struct Mark {
    std::chrono::steady_clock::time_point time;
    int64_t batches = 0;
    double items = 0;
  };

  // In actor_join.cc.
  Actor(Model model, UpdateRule rule, JobOptions options, const Placement& placement,
        Heritage heritage);
  std::unique_ptr<Device> MakeDevice() const;

  // In actor_epoch.cc. Regroup tries until it is in an epoch, or the job has ended.
  absl::Status Regroup();
  absl::Status EnterEpoch();
  void LeaveEpoch();
  absl::StatusOr<Membership> Apply();
  // Unset when the job begins from nothing.
  absl::StatusOr<std::optional<Bookmark>> AgreeOnOrigin(const Membership& membership);
  absl::Status AwaitPeers(const Membership& membership);
  absl::Status Restore(Node& node);
  absl::Status Initialize(Node& node);
  void TakePlaces(const Membership& membership, const ShardPlan& plan);
  absl::Status TellOfRestart(const Membership& membership, std::optional<Bookmark> origin);

  // In actor_waits.cc. Tend takes in the coordinator's news, and sees to snapshots.
  absl::Status Tend();
  absl::Status TendPeers();
  // awaited(participant) says in words what a wait that timed out was for.
  absl::Status Await(Exchange::Condition done, std::string (*awaited)(Participant&));
  absl::Status AwaitTask();
  // Begins the prepared task, which is that batch or else a pause or barrier.
  absl::Status Begin(std::optional<int64_t> batch = std::nullopt);

  // In actor_pulse.cc.
  void TendPulse();
  void SendPulse();

  absl::Status Spread(Param param, int root, const Fill& fill,
                      const std::function<void(int64_t, std::span<const float>)>& assign);

  Task NextTask() const;
  void Prepare(Task task, RowSets rows);
  absl::Status EndPause(Vote vote);
  // After a pause or barrier.
  void Resume();
  bool at_last_pause() const { return !unplanned_pause_ && agenda_.last_pause(); }
  // For a pause that the agenda does not have: at its start, and at its end.
  absl::Status CheckMayPauseNow() const;
  absl::Status CheckCanGoOn() const;
  absl::StatusOr<Tally> AgreeOnProgress();
  void WarnOfDrops(const JobStats& stats);
  // Without the exchange's lock, so that peers are served meanwhile.
  absl::Status AwaitDevice();
  absl::Status OutOfTurn(const std::string& call, const std::string& why) const;

  const Model model_;
  const UpdateRule rule_;
  const JobOptions options_;
  const Placement placement_;
  // Among many workers to a core, polling only takes the time of those that are waited for.
  const bool spins_ = placement_.local_workers <= 4 * UsableCores();
  // In this order, because each uses those before it until it is destroyed.
  TimeBook time_;
  std::unique_ptr<Device> device_;
  Application application_;
  Exchange exchange_;
  std::unique_ptr<CoordinatorLink> coordinator_;
  Checkpointer checkpointer_;
  Protection protection_;
  std::optional<SignalCatcher> signals_;
  std::string job_name_;
  // Whether Join has returned, and whether Run is in the user's callbacks.
  bool joined_ = false;
  bool in_run_ = false;

  // Of this epoch.
  JobLayout layout_;
  std::vector<WorkerInfo> workers_;
  const ShardPlan* plan_ = nullptr;
  // By parameter.
  std::vector<std::vector<int>> owners_;
  std::optional<Collectives> collectives_;
  bool device_is_used_ = false;
  // Until then the coordinator is told of each batch; and whether it was of the open one.
  std::chrono::steady_clock::time_point careful_until_;
  bool attempting_ = false;
  // Whether a call has met the epoch's end, and what the coordinator is to be told of that.
  bool interrupted_ = false;
  std::string cause_;
  std::vector<uint64_t> unreachable_;

  Agenda agenda_;
  State state_ = State::kBetweenTasks;
  absl::Status outcome_;
  // That of the batch after the last one begun, and of the open one.
  int64_t next_batch_ = 0;
  int64_t open_batch_ = -1;
  const Pusher* pusher_ = nullptr;
  std::optional<RowSets> prefetched_;
  // The tables named for the next batch and for the open one, with or without rows.
  std::set<int> prefetched_tables_;
  std::set<int> open_tables_;
  // Counts them from 1, without barriers.
  int64_t pauses_ = 0;
  JobStats pause_stats_;
  // Of the latest pause. All of an iterator job's are.
  bool unplanned_pause_ = false;
  // From the start of a pause or barrier to its end.
  bool in_meeting_ = false;
  bool stop_ = false;
  absl::Status misuse_;
  // For each parameter on a GPU, its values at the latest pause, or nothing.
  std::vector<std::vector<float>> host_values_;
  int64_t batches_computed_ = 0;
  double items_computed_ = 0;
  std::deque<Mark> marks_;
  // While the prepared task is not ready.
  std::optional<std::chrono::steady_clock::time_point> waiting_since_;
  bool warned_ = false;
};

}  // namespace peertrain
