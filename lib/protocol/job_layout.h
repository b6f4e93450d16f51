#pragma once

#include <algorithm>
#include <cstdint>

namespace peertrain {

// How a job's batches fall into updates and onto workers, as one worker sees it.
struct JobLayout {
  uint64_t job = 0;
  uint32_t epoch = 0;
  int rank = 0;
  int workers = 1;
  int64_t batches = 0;
  // K
  int quorum = 1;
  // An owner takes gradients of this many batches, from the lowest that it has not summed.
  int credit = 1;
  int64_t pause_every = 0;
  int max_nonfinite_run = 1;

  int WorkerOf(int64_t batch) const { return static_cast<int>(batch % workers); }
  int64_t VersionOf(int64_t batch) const { return batch / quorum; }
  // The first batch computed on `version`; after the last update, the number of batches.
  int64_t FirstBatch(int64_t version) const { return std::min(batches, version * quorum); }
  int64_t last_version() const { return (batches + quorum - 1) / quorum; }
  // Nobody waits for the credit or the memory of this many last batches of an update, so an owner
  // holds them and sums them within the optimizer's own pass over the shard.
  int held_to_the_end() const { return std::min(credit, workers); }
};

}  // namespace peertrain
