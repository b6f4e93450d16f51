#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "peertrain/model.h"
#include "peertrain/worker.h"
#include "protocol/context.h"
#include "protocol/inbox.h"

namespace peertrain {

// The authoritative copy of one worker's shard: its values, optimizer state and version.
// It sums each update's batches in batch order, however they arrive, steps, and answers pulls.
class Owner {
 public:
  // Starts at version 0, with the initial values.
  Owner(Context& context, std::span<const ParamSpec> params, uint64_t seed);

  // An error means that the sender broke the protocol.
  absl::Status Receive(int from, Gradient gradient);
  absl::Status Receive(int from, Seal seal);
  absl::Status Receive(int from, Pull pull);

  int64_t version() const { return version_; }
  // As of version().
  const JobStats& stats() const { return stats_; }
  const Inbox& inbox() const { return inbox_; }

  // Why it will make no more versions: a run of non-finite batches, or an impossible learning
  // rate. All owners reach the same verdict at the same version.
  const absl::Status& halted() const { return halted_; }

  // The first batch that the next version still lacks, if there is a next version.
  std::optional<int64_t> AwaitedBatch() const;

 private:
  void Advance();
  void SumEarly(int64_t batch, int64_t update_end);
  // On every chunk, with the batches from summed_ to `end`.
  std::span<const ChunkWork> WorkUpTo(int64_t end);
  void Count(const Seal& seal);
  void FinishUpdate(int64_t update_end);
  void Answer(int to, Pull pull);

  Context& context_;
  Inbox inbox_;
  DeviceFloats optimizer_state_;
  // The sum of the batches taken early, when an update has more than can be held until its end.
  DeviceFloats shard_sum_;
  // What WorkUpTo gives, kept for its memory.
  std::vector<ChunkWork> work_;
  std::vector<Addend> addends_;

  int64_t version_ = 0;
  // Updates that had any weight.
  int64_t steps_ = 0;
  // Batches before this one are summed and released.
  int64_t summed_ = 0;
  // Batches before this one are complete and counted.
  int64_t counted_ = 0;
  double update_weight_ = 0;
  int nonfinite_run_ = 0;
  JobStats running_stats_;
  JobStats stats_;
  absl::Status halted_;
  std::vector<std::pair<int, Pull>> waiting_pulls_;
};

}  // namespace peertrain
