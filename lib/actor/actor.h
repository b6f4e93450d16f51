#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "actor/collectives.h"
#include "actor/exchange.h"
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

  // The exchange's threads may use the coordinator's link, so they stop first.
  ~Actor() { exchange_.Disconnect(); }

  // As in Worker.
  std::optional<int64_t> next_batch() const;
  absl::Status Prefetch(const RowNames& names);
  absl::StatusOr<Batch> BeginBatch(const RowNames& names);
  absl::StatusOr<Pause> BeginPause();
  absl::Status Finish();
  bool done() const { return state_ == State::kDone; }
  // Ends the job, unless it has ended, and returns how it did.
  absl::Status Conclude(absl::Status outcome);
  absl::Status EndJobOn(const absl::Status& status) {
    return status.ok() ? status : Conclude(status);
  }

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
  absl::Status EndBatch(BatchResult result);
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
  bool has_averages() const { return has_averages_; }
  const std::vector<WorkerInfo>& workers() const { return workers_; }
  Exchange& exchange() { return exchange_; }
  Device& device() { return *device_; }
  JobStats job_stats() const;
  WorkerStats worker_stats() const;

 private:
  enum class State { kBetweenTasks, kInBatch, kInPause, kDone };
  // A pause ends the job when one worker says kStop, or all say kFinish.
  enum class Vote : char { kGoOn, kFinish, kStop };
  struct Progress {
    int64_t version = 0;
    JobStats stats;
  };

  Actor(Model model, const JobLayout& layout, JobOptions options);

  // In actor_join.cc.
  absl::Status Connect(const UpdateRule& rule, const Placement& placement);
  absl::Status Initialize(Node& node);
  absl::Status Spread(Param param, int root, const Fill& fill,
                      const std::function<void(int64_t, std::span<const float>)>& assign);

  Task NextTask() const;
  void Prepare(Task task, RowSets rows);
  absl::Status Begin();
  absl::Status EndPause(Vote vote);
  // After a pause or barrier.
  void Resume();
  bool at_last_pause() const { return !layout_.iterator && agenda_.last_pause(); }
  absl::StatusOr<Progress> AgreeOnProgress();
  void WarnOfDrops(const JobStats& stats);
  // Without the exchange's lock, so that peers are served meanwhile.
  absl::Status AwaitDevice();
  absl::Status OutOfTurn(const std::string& call, const std::string& why) const;

  const Model model_;
  const JobOptions options_;
  JobLayout layout_;
  std::vector<WorkerInfo> workers_;
  const ShardPlan* plan_ = nullptr;
  // By parameter.
  std::vector<std::vector<int>> owners_;
  bool has_averages_ = false;
  // In this order, because each uses the one before it until it is destroyed.
  std::unique_ptr<Device> device_;
  Exchange exchange_;
  std::unique_ptr<CoordinatorLink> coordinator_;
  std::optional<Collectives> collectives_;

  Agenda agenda_;
  State state_ = State::kBetweenTasks;
  absl::Status outcome_;
  // That of the batch after the last one begun, and of the open one.
  int64_t next_batch_;
  int64_t open_batch_ = -1;
  const Pusher* pusher_ = nullptr;
  std::optional<RowSets> prefetched_;
  // The tables named for the next batch and for the open one, with or without rows.
  std::set<int> prefetched_tables_;
  std::set<int> open_tables_;
  // Counts them from 1, without barriers.
  int64_t pauses_ = 0;
  JobStats pause_stats_;
  bool stop_ = false;
  absl::Status misuse_;
  // For each parameter on a GPU, its values at the latest pause, or nothing.
  std::vector<std::vector<float>> host_values_;
  int64_t batches_computed_ = 0;
  bool warned_ = false;
};

}  // namespace peertrain
