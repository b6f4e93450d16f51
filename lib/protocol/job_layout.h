#pragma once

#include <algorithm>
#include <cstdint>

#include "device/device.h"
#include "peertrain/job.h"
#include "protocol/progress.h"

namespace peertrain {

// How a job's batches fall into updates and onto workers, as one worker sees it.
struct JobLayout {
  uint64_t job = 0;
  uint32_t epoch = 0;
  int rank = 0;
  int workers = 1;
  // kUnlimitedBatches in an iterator job.
  int64_t batches = 0;
  // K; in kLocal, the workers times the local steps.
  int quorum = 1;
  // An owner takes gradients of this many batches, from the lowest that it has not summed.
  int credit = 1;
  int64_t pause_every = 0;
  int max_nonfinite_run = 1;
  // Whether a worker may run out of batches before the others.
  bool iterator = false;
  Mode mode = Mode::kSync;
  // 0 in kSync and kLocal.
  int staleness = 0;
  Wire wire = Wire::kFp32;
  // How many of the job's batches each of these stands for in a message; more than 1 only in the
  // two halves of kLocal.
  int batch_stride = 1;
  // Where this membership begins.
  int64_t first_batch = 0;
  Progress start;
  // 0 for all workers.
  int most_owners = 0;

  // Sets those two from a snapshot, which may have had other workers and another K.
  void StartFrom(const Progress& progress);
  int64_t FirstBatchOf(int worker) const {
    return first_batch + (worker + workers - WorkerOf(first_batch)) % workers;
  }

  int WorkerOf(int64_t batch) const { return static_cast<int>(batch % workers); }
  // The version that the batch's update steps. In kAsync it only places the pauses.
  int64_t VersionOf(int64_t batch) const { return batch / quorum; }
  // The oldest version that the batch may begin on.
  int64_t OldestVersionFor(int64_t batch) const {
    return mode == Mode::kAsync ? 0 : std::max<int64_t>(0, VersionOf(batch) - staleness);
  }
  // The first batch computed on `version`; after the last update, the number of batches.
  int64_t FirstBatch(int64_t version) const { return std::min(batches, version * quorum); }
  int64_t last_version() const { return (batches + quorum - 1) / quorum; }
  // Nobody waits for the credit or the memory of this many last batches of an update, so an owner
  // holds them and sums them within the optimizer's own pass over the shard.
  int held_to_the_end() const { return std::min(credit, workers); }

  // Whether an owner can step while a batch is reading its values, or an answer is on its way.
  bool steps_early() const { return mode == Mode::kStale || mode == Mode::kAsync; }
  // Whether the owner's values are the very ones that its worker computes on.
  bool steps_in_place() const { return !steps_early() && wire == Wire::kFp32; }
  // One to compute into while another travels, or one for each version that it may run ahead.
  int most_gradient_buffers() const {
    return std::max(2, mode == Mode::kStale ? staleness + 1 : 0);
  }

  // A pause sees the owners' values exactly.
  Encoding ValueEncoding(bool for_pause) const {
    return for_pause || wire == Wire::kFp32 ? Encoding::kFloat32 : Encoding::kBfloat16;
  }
  // Error feedback would need a remainder for every row of a table.
  Encoding GradientEncoding(bool by_rows) const {
    return wire == Wire::kInt8 && !by_rows ? Encoding::kInt8 : ValueEncoding(/*for_pause=*/false);
  }
};

}  // namespace peertrain
