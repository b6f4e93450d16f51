#include "protocol/membership.h"

#include "absl/strings/str_cat.h"

namespace peertrain {

absl::Status StoppedWithCheckpoint(int64_t batches) {
  return absl::CancelledError(
      absl::StrCat("the job was stopped, with a checkpoint after ", batches, " batches"));
}

absl::Status StoppedWithoutFolder() {
  return absl::CancelledError("the job was stopped, and has no folder for checkpoints");
}

absl::Status StoppedUnsaved(absl::string_view cause) {
  return absl::AbortedError(absl::StrCat("the job was stopped, but cannot be saved: ", cause));
}

std::string CountWorkers(int64_t count) {
  return absl::StrCat(count, count == 1 ? " worker" : " workers");
}

}  // namespace peertrain
