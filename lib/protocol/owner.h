#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "peertrain/job.h"
#include "protocol/context.h"
#include "protocol/inbox.h"
#include "protocol/publisher.h"
#include "protocol/shard_state.h"

namespace peertrain {

// Decides which batches go into which update of one worker's shard: in kAsync as they come, and
// otherwise in batch order, however they arrive. A worker that owns nothing has one too, which
// keeps its counts.
class Owner {
 public:
  explicit Owner(Context& context);

  // An error means that the sender broke the protocol.
  absl::Status Receive(int from, Gradient gradient);
  absl::Status Receive(int from, Seal seal);
  absl::Status Receive(int from, Rest rest);
  absl::Status Receive(int from, const Norm& norm);
  absl::Status Receive(int from, Pull pull) { return publisher_.Receive(from, std::move(pull)); }

  ShardState& shard() { return shard_; }
  int64_t version() const { return version_; }
  // As of version(), or in kAsync of the latest batch.
  const JobStats& stats() const { return stats_; }
  // Those of the update in the making too.
  int64_t batches_counted() const { return running_stats_.batches; }
  int64_t duplicates() const { return inbox_.duplicates(); }

  // For a snapshot.
  Progress progress() const;
  // It is called right after the update that holds the first seal to ask for that snapshot, so in
  // all owners at the same version. In kAsync, it is right after that batch.
  void OnCut(std::function<void(uint32_t serial)> cut) { on_cut_ = std::move(cut); }

  // It is called before and after each step of the optimizer, and each early sum for one.
  using StepWatch = std::function<void(bool begins)>;
  void OnStep(StepWatch watch) { on_step_ = std::move(watch); }

  // Gives the next update this place in the schedule, instead of the count of batches before it.
  void PlaceNextUpdate(int64_t batch) { update_start_ = batch; }

  // How often all workers have rested and it has applied all their batches.
  int64_t pauses() const { return pauses_; }
  // Where an iterator job goes on after the latest of those: a multiple of the worker count.
  int64_t resume_batch() const { return resume_batch_; }

  // Why it will make no more versions: a run of non-finite batches, or an impossible learning
  // rate. But for kAsync, all owners reach the same verdict at the same version.
  const absl::Status& halted() const { return halted_; }

  // What the next version or pause lacks, in words.
  std::string DescribeWait() const;
  // One of which the next batch in order has sent no gradient.
  std::optional<uint32_t> AwaitedChunk() const { return inbox_.MissingChunk(counted_); }

 private:
  struct Measured {
    SquareSum squares;
    std::set<int> owners;
  };

  bool is_async() const { return context_.layout.mode == Mode::kAsync; }
  Window WindowOf(int sender) const;
  // Whether the batch's worker has said that it will not come.
  bool IsAbsent(int64_t batch) const;

  void Advance(int sender);
  void TakeInOrder();
  void TakeAsTheyCome(int sender);
  void Count(SealedBatch batch, bool too_stale);
  void FoldEarly(int64_t batch, int64_t update_end);
  // Unset while other owners' parts of the norm are missing.
  std::optional<double> MeanClip();
  void Update(double clip);
  void Fold();
  void CutIfAsked();
  void PauseIfAllRest();

  Context& context_;
  Inbox inbox_;
  ShardState shard_;
  Publisher publisher_;
  int64_t version_;
  // The next update's place in the schedule.
  int64_t update_start_;

  // In batch order: the batches before these are counted, and are summed and released.
  int64_t counted_;
  int64_t summed_;
  int64_t latest_sealed_ = -1;
  // By version.
  std::map<int64_t, Measured> norms_;
  int64_t measured_version_ = -1;

  // In kAsync: each rank's next batch, and the update's batches.
  std::vector<int64_t> next_of_;
  int collected_ = 0;

  // By rank, the first batch that it will not compute before the next pause.
  std::map<int, int64_t> rests_;
  int64_t pauses_ = 0;
  int64_t resume_batch_ = 0;

  // Serials of snapshots.
  uint32_t asked_ = 0;
  uint32_t cut_ = 0;
  std::function<void(uint32_t)> on_cut_;
  StepWatch on_step_;

  int nonfinite_run_;
  JobStats running_stats_;
  JobStats stats_;
  absl::Status halted_;
};

}  // namespace peertrain
