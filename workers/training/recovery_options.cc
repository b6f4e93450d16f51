#include "training/recovery_options.h"

#include <chrono>

#include "base/status.h"
#include "training/output_check.h"

namespace peertrain::trainer {
namespace {

std::optional<std::chrono::milliseconds> Interval(std::optional<double> seconds) {
  if (!seconds) return std::nullopt;
  return std::chrono::ceil<std::chrono::milliseconds>(std::chrono::duration<double>(*seconds));
}

}  // namespace

absl::Status RecoveryOptions::Check(const std::string& output) const {
  const char* flag = start == Recovery::Start::kResume      ? "--resume"
                     : start == Recovery::Start::kOverwrite ? "--overwrite"
                     : checkpoint_seconds                   ? "--checkpoint-every"
                                                            : nullptr;
  if (flag == nullptr || !output.empty()) return absl::OkStatus();
  return BadInput(flag, " needs --output DIR, the folder that holds the job's checkpoints");
}

Recovery RecoveryOptions::ToRecovery(const std::string& output) const {
  return {.checkpoint_folder = output.empty() ? "" : CheckpointFolder(output),
          .start = start,
          .checkpoint_every = Interval(checkpoint_seconds),
          .snapshot_every = Interval(snapshot_seconds),
          .snapshots = snapshots,
          .allow_inexact = allow_inexact,
          .leave_on_signal = true};
}

}  // namespace peertrain::trainer
