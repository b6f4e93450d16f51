// What the Ledger concludes at a stop.
#include <algorithm>
#include <cmath>
#include <set>

#include "base/status.h"
#include "sim/ledger.h"

namespace peertrain::test {
namespace {

int OwnerOf(const ShardPlan& plan, int tensor, int64_t element) {
  uint32_t id = plan.tensors()[tensor].first_chunk;
  while (plan.chunks()[id].start + plan.chunks()[id].size <= element) ++id;
  return plan.chunks()[id].owner;
}

}  // namespace

absl::Status Ledger::Check(const Stop& stop, const ShardPlan& plan) {
  RETURN_IF_ERROR(recorded_);
  std::map<int, std::vector<int>> lines_by_owner;
  for (int id = 0; id < lines_.size(); ++id) {
    const Line& line = lines_[id];
    if (!stop.values.empty()) {
      const float* values = &stop.values[line.tensor][line.row * width_];
      ASSIGN_OR_RETURN(const int entries, EntriesIn(id, values, nullptr));
      if (entries != line.entries.size()) return Broken("a pause saw an old version of line ", id);
    }
    if (OptionsOf(line.tensor).frozen) {
      if (!line.entries.empty()) return Broken("line ", id, " is frozen, but was stepped");
      continue;
    }
    lines_by_owner[OwnerOf(plan, line.tensor, line.row * width_)].push_back(id);
  }
  for (const auto& [owner, lines] : lines_by_owner) {
    RETURN_IF_ERROR(CheckOwner(lines, stop.stats[owner]));
  }
  for (const Line& line : lines_) RETURN_IF_ERROR(CheckShares(line));
  for (int column = 0; column < columns_.size(); ++column) RETURN_IF_ERROR(CheckStaleness(column));
  return absl::OkStatus();
}

// In kAsync this leaves out updates that had no weight, which only makes batches look fresher.
int64_t Ledger::UpdateOf(const Entry& entry) const {
  return is(Mode::kAsync) ? entry.step - 1 : columns_[entry.shares.begin()->first].batch.update;
}

absl::Status Ledger::CheckOwner(const std::vector<int>& lines, const JobStats& stats) const {
  int64_t applied = 0;
  int64_t missing = 0;
  for (int id = 0; id < columns_.size(); ++id) {
    const Column& column = columns_[id];
    // Of the lines that it marked: the step that applied it, or 0.
    std::set<int64_t> steps;
    for (const int line : lines) {
      const int entry = lines_[line].entry_of[id];
      if (column.weight > 0 && column.entries_seen.contains(line)) {
        steps.insert(entry < 0 ? 0 : lines_[line].entries[entry].step);
      } else if (entry >= 0) {
        return Broken("batch ", column.batch.index, " must not be applied to line ", line);
      }
    }
    if (steps.size() > 1) return Broken("batch ", column.batch.index, " was applied in part");
    if (steps.size() == 1) ++(steps.contains(0) ? missing : applied);
  }
  // The rest left no mark with this owner. With a dense line, those are the weightless alone.
  if (applied <= stats.gradients_used && missing <= stats.gradients_dropped) return {};
  return Broken("an owner counts ", stats.gradients_used, " used and ", stats.gradients_dropped,
                " dropped, but applied ", applied, " and left out ", missing);
}

absl::Status Ledger::CheckShares(const Line& line) const {
  const bool is_table = OptionsOf(line.tensor).sparse || OptionsOf(line.tensor).row_transport;
  for (const Entry& entry : line.entries) {
    double total = 0;
    if (!is(Mode::kAsync)) {
      total = update_weights_.at(UpdateOf(entry));
    } else if (is_table) {
      // It does not show the update's other batches.
      total = columns_[entry.shares.begin()->first].weight / entry.shares.begin()->second;
    } else {
      for (const auto& [column, share] : entry.shares) total += columns_[column].weight;
    }
    if (entry.shares.size() > scenario_.layout.quorum)
      return Broken("an update took over K batches");
    for (const auto& [id, share] : entry.shares) {
      const BegunBatch& batch = columns_[id].batch;
      if (!is(Mode::kAsync) && batch.update != UpdateOf(entry)) {
        return Broken("batch ", batch.index, " was applied with update ", UpdateOf(entry));
      }
      const double weight =
          is(Mode::kLocal) ? round_weights_.at({batch.update, batch.rank}) : columns_[id].weight;
      if (!(std::abs(share * total / weight - 1) < 1e-4)) {
        return Broken("batch ", batch.index, " had a share of ", share, ", not ", weight / total);
      }
    }
  }
  return absl::OkStatus();
}

absl::Status Ledger::CheckStaleness(int column) {
  const BegunBatch& batch = columns_[column].batch;
  const bool knows_versions = !is(Mode::kAsync) || scenario_.weightless.empty();
  for (const auto& [id, entries_seen] : columns_[column].entries_seen) {
    const Line& line = lines_[id];
    if (entries_seen == line.entries.size()) continue;
    const int64_t first_unseen = UpdateOf(line.entries[entries_seen]);
    if (line.entry_of[column] >= 0) {
      const int64_t staleness = UpdateOf(line.entries[line.entry_of[column]]) - first_unseen;
      worst_staleness_ = std::max(worst_staleness_, staleness);
      if (staleness > scenario_.layout.staleness) {
        return Broken("batch ", batch.index, " was ", staleness, " versions stale");
      }
    }
    if (knows_versions && first_unseen < batch.version) {
      return Broken("batch ", batch.index, " was told version ", batch.version,
                    ", but saw the stale ", first_unseen);
    }
  }
  return absl::OkStatus();
}

}  // namespace peertrain::test
