#pragma once

#include <optional>
#include <string>

#include "absl/status/status.h"
#include "peertrain/recovery.h"

namespace peertrain::trainer {

// How a job starts and is kept. What no flag gave is unset.
struct RecoveryOptions {
  Recovery::Start start = Recovery::Start::kFresh;
  bool allow_inexact = false;
  std::optional<double> checkpoint_seconds;
  std::optional<double> snapshot_seconds;
  bool snapshots = true;

  // Refuses a flag that needs --output when `output` is empty.
  absl::Status Check(const std::string& output) const;
  // All but the hooks and the facts.
  Recovery ToRecovery(const std::string& output) const;
};

}  // namespace peertrain::trainer
