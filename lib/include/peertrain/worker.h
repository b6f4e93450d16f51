#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "peertrain/model.h"
#include "peertrain/optimizer.h"
#include "peertrain/placement.h"
#include "peertrain/tensor.h"
#include "peertrain/worker_device.h"

namespace peertrain {

class Actor;

// For JobOptions::batches: go on until a pause stops the job.
inline constexpr int64_t kUnlimitedBatches = int64_t{1} << 60;

// All but the last four must be the same on every worker.
struct JobOptions {
  // The job is batches 0 to batches − 1, over all workers. Required.
  int64_t batches = 0;
  // K, the batches in one update; 0 means the worker count. With the same K and the same
  // arithmetic (build, kind of CPU or GPU, threads), any number of workers gives the same bits.
  int batches_per_update = 0;
  // Keys the initial values.
  uint64_t seed = 0;
  // Callbacks::pause runs at the first update boundary at or after each multiple of this many
  // batches, and always after the last batch.
  int64_t pause_every = 0;
  // The job fails after this many non-finite batches in a row.
  int max_nonfinite_run = 20;
  // How many batches' gradients an owner holds at a time; 0 means the worker count, which comes to
  // one model's size.
  int credit = 0;

  // The longest wait for all workers to arrive.
  std::chrono::milliseconds join_timeout = std::chrono::seconds(60);
  // The longest that any later wait may last. It must cover a peer's slowest batch and pause.
  std::chrono::milliseconds timeout = std::chrono::minutes(30);
  // Placement::FromEnvironment() when unset.
  std::optional<Placement> placement;
  // Where the parameters, the gradients and the optimizer's state lie. On a GPU, Join reserves all
  // the memory that the job will need there. All workers must have the same kind of device.
  WorkerDevice device;
};

// The whole job so far. It is the same on every worker, and for any number of them.
struct JobStats {
  int64_t batches = 0;
  // Batches whose gradient went into an update, and those skipped as non-finite.
  int64_t gradients_used = 0;
  int64_t gradients_nonfinite = 0;
  // The sum of the used batches' losses.
  double loss = 0;
};

// This worker alone.
struct WorkerStats {
  int64_t batches = 0;
  // Messages of gradient that it dropped as an owner.
  int64_t gradients_stale = 0;
  int64_t gradients_duplicate = 0;
};

struct WorkerInfo {
  int rank = 0;
  std::string host;
  // WorkerDevice::name()
  std::string device;
  int threads = 1;
  // The bytes of parameter values that it owns.
  int64_t shard_bytes = 0;
};

// Collects the rows that a coming batch reads and writes in tables with row_transport.
class RowNames {
 public:
  // The batch in question.
  int64_t index() const { return index_; }

  // Rows may come in any order, repeated, and over several calls.
  void Add(Param table, std::span<const uint32_t> rows);

 private:
  friend class Actor;
  RowNames(Actor& actor, int64_t index) : actor_(actor), index_(index) {}

  Actor& actor_;
  int64_t index_;
};

// One batch, on the worker that computes it. Its views are valid until the callback returns.
// Misuse, such as a foreign Param, gives an empty view and makes Run fail when the callback
// returns.
//
// On a GPU the views are of device memory, which the host cannot read. Work on them belongs in
// WorkerDevice::stream(), and need not be waited for: Push follows what is in the stream by then,
// and the worker waits for the rest when the callback returns. Pull and Gradient add nothing to the
// stream, but Push may, so it must not be called while the stream is being captured.
class Batch {
 public:
  // What is computed must depend only on this and the parameters. Key metrics and saves by it too:
  // the library is free to compute a batch again.
  int64_t index() const { return index_; }
  // The version of the parameters: the number of updates before this batch's.
  int64_t version() const { return version_; }

  // Values, which hold still for the whole batch. With row_transport only named rows are valid;
  // the others may be written meanwhile, and must not be read.
  TensorView<const float> Pull(Param param);

  // Where to add the gradient; it starts at zero. With row_transport only named rows count.
  TensorView<float> Gradient(Param param);

  // Says that the gradient is complete, so that it travels while backward goes on. It must not be
  // written again. Gradients not pushed by the end of the batch are pushed then.
  void Push(Param param);

 private:
  friend class Actor;
  Batch(Actor& actor, int64_t index, int64_t version)
      : actor_(actor), index_(index), version_(version) {}

  Actor& actor_;
  int64_t index_;
  int64_t version_;
};

struct BatchResult {
  // A batch with a non-finite loss or gradient is skipped by all owners, and counted.
  double loss = 0;
  // The batch's share in the update's mean, such as its number of examples. Not negative.
  double weight = 1;
};

// A stop between two updates, which all workers make together and with the same whole parameters:
// the place to evaluate, save and decide whether to go on.
class Pause {
 public:
  int64_t version() const { return version_; }
  const JobStats& stats() const { return stats_; }
  // Whether the job's batches have run out.
  bool last() const { return last_; }

  // All rows are valid, until the callback returns. On a GPU it is device memory, as in a Batch.
  TensorView<const float> Pull(Param param);
  // The same values in host memory, until the callback returns; a copy only on a GPU. Empty if the
  // GPU has failed, and then Run fails when the callback returns.
  TensorView<const float> PullToHost(Param param);

  // Every worker's `bytes`, by rank. All workers must make the same calls of Gather and Sum. They
  // go through the coordinator, and are meant for scores, not tensors.
  absl::StatusOr<std::vector<std::string>> Gather(const std::string& bytes);
  // Replaces each value by its sum over all workers, taken in rank order.
  absl::Status Sum(std::span<double> values);

  // Ends the job at this version. One worker's call is enough.
  void Stop() { stop_ = true; }

 private:
  friend class Actor;
  Pause(Actor& actor, int64_t version, JobStats stats, bool last)
      : actor_(actor), version_(version), stats_(stats), last_(last) {}

  Actor& actor_;
  int64_t version_;
  JobStats stats_;
  bool last_;
  bool stop_ = false;
};

// All run on the thread that called Run. An error from one ends the job on every worker.
struct Callbacks {
  // Forward and backward. Required.
  std::function<absl::StatusOr<BatchResult>(Batch&)> compute;
  // Called once for each of this worker's batches, one batch or pause ahead of it. Required when a
  // parameter has row_transport.
  std::function<void(RowNames&)> name_rows;
  std::function<absl::Status(Pause&)> pause;
};

// One process's part in a job: it owns a shard of the parameters and computes every Nth batch.
// Not thread-safe. The library never prints, exits or handles signals.
//
// Errors:
//   InvalidArgument   a bad model, option or call, workers that differ, or too little GPU memory
//   Aborted           another worker failed or was lost; the message names it
//   Unavailable       the coordinator or a peer cannot be reached
//   DeadlineExceeded  a wait outlasted its timeout; the message says for whom
//   OutOfRange        max_nonfinite_run batches in a row were not finite
//   Internal          this worker's GPU failed; the message has CUDA's cause
class Worker {
 public:
  // Waits until all workers have arrived and are connected.
  static absl::StatusOr<Worker> Join(const Model& model, const Optimizer& optimizer,
                                     const JobOptions& options);

  Worker(Worker&&) noexcept;
  Worker& operator=(Worker&&) noexcept;
  ~Worker();

  // Trains to the end. Call it once.
  absl::Status Run(const Callbacks& callbacks);
  absl::Status Run(std::function<absl::StatusOr<BatchResult>(Batch&)> compute);

  // The final values, in host memory, after a successful Run, and an empty view otherwise.
  TensorView<const float> Pull(Param param) const;
  // The SHA-256, in hex, of the final values in the model's order; empty without a successful Run.
  std::string ParamsSha256() const;

  // JobOptions::device
  const WorkerDevice& device() const;
  int rank() const;
  int batches_per_update() const;
  // By rank.
  const std::vector<WorkerInfo>& workers() const;
  JobStats job_stats() const;
  WorkerStats worker_stats() const;

 private:
  explicit Worker(std::unique_ptr<Actor> actor);

  std::unique_ptr<Actor> actor_;
};

}  // namespace peertrain
