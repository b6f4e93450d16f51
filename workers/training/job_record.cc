#include "training/job_record.h"

#include <algorithm>

#include "base/status.h"
#include "training/process.h"

namespace peertrain::trainer {

JobRecord::JobRecord(const std::string& output, Arrival arrival)
    : late_(arrival != Arrival::kFounder) {
  if (!output.empty()) output_.emplace(output);
}

absl::StatusOr<std::string> JobRecord::Save() {
  // A snapshot must not stand for a model that is not on disk.
  if (output_) RETURN_IF_ERROR(output_->FinishSaving());
  state_.saved_at = Seconds();
  return Serialize(state_);
}

absl::Status JobRecord::Restore(const Restart& restart) {
  if (output_) output_->Release();
  JobState saved{.first_batch_at = state_.first_batch_at,
                 .resumed_at = began_training_at_.value_or(0)};
  if (!restart.states.empty()) {
    // Its own has the times of its own clock.
    ASSIGN_OR_RETURN(saved, ParseJobState(restart.states.at(restart.former_rank.value_or(0))));
    if (!began_training_at_ || Seconds() < saved.saved_at) {
      clock_offset_ = saved.saved_at - ProcessSeconds();
    }
  }
  // The time that was lost counts as training, and so the clock and this count never go back.
  const bool is_rollback = began_training_at_ || late_;
  saved.rollbacks = std::max(saved.rollbacks, state_.rollbacks) + (is_rollback ? 1 : 0);
  state_ = saved;
  restarted_at_ = restart.batches;
  ++restarts_;
  return absl::OkStatus();
}

void JobRecord::BeginTraining() {
  began_training_at_ = Seconds();
  if (state_.resumed_at == 0) state_.resumed_at = Seconds();
}

double JobRecord::Seconds() const { return clock_offset_ + ProcessSeconds(); }

}  // namespace peertrain::trainer
