#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "peertrain/batch.h"
#include "peertrain/export.h"
#include "peertrain/job.h"
#include "peertrain/model.h"
#include "peertrain/optimizer.h"
#include "peertrain/pause.h"

namespace peertrain {

// All run on the thread that called Run. An error from one ends the job on every worker.
struct Callbacks {
  // Forward and backward. Required.
  std::function<absl::StatusOr<BatchResult>(Batch&)> compute;
  // Called once for each of this worker's batches, while the one before it is still to be computed.
  // Required when a parameter is sparse or has row_transport.
  std::function<RowNames(int64_t batch)> name_rows;
  std::function<absl::Status(Pause&)> pause;
};

// One process's part in a job: it owns a shard of the parameters and computes batches. Either give
// Run your callbacks, or own the loop:
//
//   for (const Examples& examples : my_data) {        // Indexed: while (worker.next_batch())
//     absl::StatusOr<Batch> batch = worker.BeginBatch();
//     if (!batch.ok()) return batch.status();
//     if (auto ended = batch->End(ForwardBackward(examples, *batch)); !ended.ok()) return ended;
//   }
//   return worker.Finish();
//
// Not thread-safe. The library never exits, prints only what Placement::FromEnvironment says, and
// handles signals only when asked.
//
// When a worker is lost, leaves or joins, the job returns to its last snapshot; see recovery.h. Run
// goes on by itself. In a loop of your own, the call that meets this ends any open pause and
// returns a status for which IsRollback holds. The rank and the workers may have changed by then.
//
// After these two the job is unchanged, and a loop of your own can go on:
//   InvalidArgument     a bad model, option or argument, workers that differ, too little GPU memory
//   FailedPrecondition  a call out of turn, such as a push after the batch's end
// These end the job, and every later call repeats them:
//   Aborted             another worker failed, too few are left, a batch kills its workers, or one
//                       worker began a pause, or was waiting in Finish, when another made a
//                       collective call; it names them
//   Cancelled           the job was stopped, or this worker has left it or came after its end
//   Unavailable         the coordinator or a peer cannot be reached
//   Unauthenticated     the coordinator has another secret
//   DeadlineExceeded    a wait outlasted its timeout; the message says for whom
//   OutOfRange          max_nonfinite_run batches in a row were not finite, or a schedule gave an
//                       impossible rate
//   Internal            this worker's GPU failed; the message has CUDA's cause
class PEERTRAIN_EXPORT Worker {
 public:
  // Waits until all workers have arrived and are connected.
  static absl::StatusOr<Worker> Join(const Model& model, const Optimizer& optimizer,
                                     const JobOptions& options = {});

  Worker(Worker&&) noexcept;
  Worker& operator=(Worker&&) noexcept;
  // Before the job is done, this aborts it.
  ~Worker();

  // Trains an indexed job to its end.
  absl::Status Run(const Callbacks& callbacks);
  absl::Status Run(std::function<absl::StatusOr<BatchResult>(Batch&)> compute);

  // The index that BeginBatch would give. In an indexed job it is unset when a pause comes first.
  std::optional<int64_t> next_batch() const;
  // Names the rows of the next batch to begin, so that they travel while this one is computed. It
  // takes all tables at once: a second call replaces the first.
  absl::Status Prefetch(const RowNames& rows);
  // Waits for the values. Rows are named either here or in Prefetch.
  absl::StatusOr<Batch> BeginBatch(const RowNames& rows = {});
  // Waits until all workers have called it. In an iterator job the others go on with their batches
  // meanwhile, so a worker calls it when its data has run out, or after a share that may differ.
  // An indexed job of kUnlimitedBatches may also pause where it was not planned, if it has no more
  // workers than K. In kSync and kStale, all must have computed their batches up to one multiple of
  // K, and none after it; otherwise the job can only end there.
  absl::StatusOr<Pause> BeginPause();
  // Ends the job, and an open pause. In an iterator job it waits until all workers have called it
  // or one stops a pause, and meanwhile joins the pauses of those that go on. In an indexed job it
  // requires that a pause is open or can begin, and stops it. Does nothing when done().
  absl::Status Finish();
  // Ends the job on every worker, and gives the others this cause.
  void Abort(const absl::Status& cause);
  // Whether the job has ended, well or not.
  bool done() const;
  // Once done(), lets another job take the checkpoint folder, as destroying the Worker would.
  void ReleaseCheckpointFolder();

  // All workers must make the same calls of these, in a pause or between batches, so how often one
  // calls them must not depend on its data. In an iterator job they wait as BeginPause does, and as
  // there, a round of local steps or an async quorum is cut short. They go through the coordinator.
  // Calls that differ are InvalidArgument, and the job ends too if a peer was waiting in Finish.
  absl::Status Barrier();
  // Gives every worker the bytes of rank `root`.
  absl::Status Broadcast(std::span<std::byte> bytes, int root = 0);
  // Replaces each value by its sum over all workers, taken in rank order.
  absl::Status Sum(std::span<double> values);
  // Every worker's `bytes`, by rank.
  absl::StatusOr<std::vector<std::string>> Gather(const std::string& bytes);

  // The final values, in host memory, once the job has ended well, and an empty view otherwise.
  // Sparse tables and averages stay with their owners: read them in the last pause.
  TensorView<const float> Pull(Param param) const;
  // Pause::ParamsSha256 of the final values; empty when Pull would be for any parameter.
  std::string ParamsSha256() const;

  // Keeps the host memory that a view points into from being freed, even after the Worker, for
  // languages in which a view can outlive its batch. It does not keep the values. Null on a GPU.
  std::shared_ptr<const void> Retain(const float* view) const;

  const Model& model() const;
  const JobOptions& options() const;
  // JobOptions::device
  const WorkerDevice& device() const;
  // These three can change at a rollback.
  int rank() const;
  // K; in kLocal, the workers times local_steps.
  int batches_per_update() const;
  // By rank.
  const std::vector<WorkerInfo>& workers() const;
  // The ranks that own parts of the parameter, ascending. A frozen one has none unless sparse.
  absl::StatusOr<std::vector<int>> OwnersOf(Param param) const;
  JobStats job_stats() const;
  WorkerStats worker_stats() const;

 private:
  explicit Worker(std::unique_ptr<Actor> actor);

  std::unique_ptr<Actor> actor_;
};

}  // namespace peertrain
