#include "sim/meetings.h"

#include <algorithm>
#include <utility>

#include "base/status.h"

namespace peertrain::test {
namespace {

bool Agree(const Tensors& seen, const Tensors& expected) {
  for (size_t tensor = 0; tensor < seen.size(); ++tensor) {
    if (!seen[tensor].empty() && seen[tensor] != expected[tensor]) return false;
  }
  return true;
}

}  // namespace

absl::Status Meetings::NoteBatch(const BegunBatch& batch) {
  if (!begun_.insert(batch.index).second) return Broken("batch ", batch.index, " began twice");
  nonfinite_ += scenario_.poisoned.contains(batch.index);
  updates_ = std::max(updates_, batch.update + 1);
  return absl::OkStatus();
}

absl::Status Meetings::Arrive(int rank, Sight sight, const ShardPlan& plan) {
  sights_[rank] = std::move(sight);
  if (++arrivals_ % std::ssize(sights_) != 0) return absl::OkStatus();
  if (held() % 3 == 1) return OpenStop(plan);
  Stop assigned = stops_.back();
  for (const auto& [tensor, offset, values] : assignments_) {
    for (Tensors* tensors : {&assigned.values, &assigned.averages}) {
      if (tensors->empty() || (*tensors)[tensor].empty()) continue;
      std::copy(values.begin(), values.end(), (*tensors)[tensor].begin() + offset);
    }
  }
  return CheckValues(assigned);
}

absl::Status Meetings::OpenStop(const ShardPlan& plan) {
  const Sight& first = sights_[0];
  Stop stop{.version = first.version, .values = first.pulled, .averages = first.averages};
  for (size_t tensor = 0; tensor < stop.values.size(); ++tensor) {
    if (stop.values[tensor].empty()) stop.values[tensor] = first.read[tensor];
  }
  stop.stats.reserve(sights_.size());
  for (const Sight& sight : sights_) stop.stats.push_back(sight.stats);
  RETURN_IF_ERROR(CheckCounts(stop));
  RETURN_IF_ERROR(CheckValues(stop));
  RETURN_IF_ERROR(workload_.Check(stop, plan));
  assignments_.clear();
  if (!stop.values.empty()) assignments_ = workload_.Assign(static_cast<int>(stops_.size()) + 1);
  stops_.push_back(std::move(stop));
  return absl::OkStatus();
}

absl::Status Meetings::CheckCounts(const Stop& stop) const {
  const int64_t pushed = std::ssize(begun_);
  for (int rank = 0; rank < sights_.size(); ++rank) {
    const JobStats& stats = stop.stats[rank];
    if (stats.batches != pushed || stats.gradients_nonfinite != nonfinite_ ||
        stats.gradients_used + stats.gradients_dropped != pushed - nonfinite_) {
      return Broken("of ", pushed, " batches pushed, ", nonfinite_, " not finite, rank ", rank,
                    " counts ", stats.gradients_used, " used, ", stats.gradients_dropped,
                    " dropped and ", stats.gradients_nonfinite, " not finite");
    }
    if (scenario_.layout.mode == Mode::kAsync) continue;
    if (stats.gradients_dropped != 0 || stats.loss != stop.stats[0].loss) {
      return Broken("workers disagree on their counts at a stop");
    }
    if (sights_[rank].version != updates_) {
      return Broken("rank ", rank, " stopped at version ", sights_[rank].version, " after ",
                    updates_, " updates");
    }
  }
  return absl::OkStatus();
}

absl::Status Meetings::CheckValues(const Stop& expected) const {
  for (const Sight& sight : sights_) {
    if (!Agree(sight.pulled, expected.values) || !Agree(sight.read, expected.values) ||
        !Agree(sight.averages, expected.averages)) {
      return Broken("workers disagree on the values at a pause");
    }
  }
  return absl::OkStatus();
}

}  // namespace peertrain::test
