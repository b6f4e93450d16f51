#pragma once

#include <optional>
#include <string>

#include "absl/status/status.h"
#include "peertrain/job.h"

namespace peertrain::trainer {

inline constexpr Mode kModes[] = {Mode::kSync, Mode::kStale, Mode::kAsync, Mode::kLocal};
inline constexpr Wire kWires[] = {Wire::kFp32, Wire::kBf16, Wire::kInt8};

// As the flags spell them.
const char* NameOf(Mode mode);
const char* NameOf(Wire wire);

// How workers exchange gradients and values. What no flag gave is unset.
struct ModeOptions {
  Mode mode = Mode::kSync;
  std::optional<int> batches_per_update;
  std::optional<int> staleness;
  std::optional<int> local_steps;
  Wire wire = Wire::kFp32;
  std::optional<int> owners;
  bool no_scale_lr = false;

  // Refuses a flag that the mode has no use for.
  absl::Status Check() const;

  // With the defaults; unset in a mode that has none.
  std::optional<int> StalenessInUse() const;
  std::optional<int> LocalStepsInUse() const;
  int OwnersAmong(int workers) const;

  // Whether each optimizer step takes the mean of K gradients of the very values that it steps.
  bool StepsOnFreshMean() const;

  // Whether each update waits for its K batches, and the next batches for that update.
  bool InLockstep() const;

  // Such as "stale, on values up to 2 updates old; bf16 on the wire".
  std::string Describe() const;
};

}  // namespace peertrain::trainer
