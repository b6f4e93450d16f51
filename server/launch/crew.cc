#include "launch/crew.h"

#include <algorithm>
#include <csignal>
#include <utility>

#include "absl/strings/str_cat.h"

namespace peertrain::server {
namespace {

// Another process would not mend bad input or a lost host, and nobody wants one for a worker that
// chose to end.
bool HasDied(const Exit& exit) {
  return !HasStatus(exit, 0) && !HasStatus(exit, 2) && !HasLeft(exit) && exit.host_loss.empty();
}

}  // namespace

bool HasLeft(const Exit& exit) {
  return HasStatus(exit, 128 + SIGINT) || HasStatus(exit, 128 + SIGTERM);
}

Crew::Sequel Crew::Ended(Exit exit, const Standing& standing) {
  slots_[exit.rank].running = false;
  exit.in_mid_run = standing.epoch > 0;
  if (standing.state == JobState::kRunning) return Lose(exit, standing);
  if (IsOutsider(exit.rank, standing)) return Sequel::kIgnore;
  judged_.push_back(exit);
  return Sequel::kJudge;
}

Crew::Sequel Crew::Lose(const Exit& exit, const Standing& standing) {
  Slot& slot = slots_[exit.rank];
  if (!IsOutsider(exit.rank, standing)) {
    slot.loss = exit;
    slot.lost_in = standing.epoch;
  }
  if (replacing_ && HasDied(exit) && restarts_ < max_restarts_) {
    slot.running = true;
    slot.replaced_in = standing.epoch;
    notes_.push_back(absl::StrCat(DescribeExit(exit), "; replacing it (restart ", ++restarts_,
                                  " of ", max_restarts_, ")"));
    return Sequel::kReplace;
  }
  const bool has_gone_on = standing.epoch > 0 && !standing.last_members.contains(exit.rank);
  if (has_gone_on || alive() >= min_workers_) {
    notes_.push_back(WithoutIt(exit));
  } else {
    slot.lost_in = standing.epoch;
    untold_.push_back(exit);
  }
  return Sequel::kDoWithout;
}

std::string Crew::WithoutIt(const Exit& exit) const {
  const bool spent = HasDied(exit) && replacing_ && max_restarts_ > 0;
  std::string note = HasLeft(exit) ? NameWorker(exit) + " has left" : DescribeExit(exit);
  // What ssh said follows on lines of its own.
  return note.insert(
      std::min(note.find('\n'), note.size()),
      absl::StrCat(spent ? "; no restarts are left, so " : "; ", "the job goes on without it"));
}

std::vector<std::string> Crew::TakeNotes(const Standing& standing) {
  // Other launchers' workers have made up the number.
  std::erase_if(untold_, [&](const Exit& exit) {
    if (standing.failure || standing.epoch == slots_[exit.rank].lost_in) return false;
    notes_.push_back(WithoutIt(exit));
    return true;
  });
  return std::exchange(notes_, {});
}

std::vector<Exit> Crew::Evidence(const Standing& standing) const {
  std::vector<Exit> exits = judged_;
  const int blamed = standing.failure ? standing.failure->rank : -1;
  if (blamed < 0 || blamed >= slots_.size()) return exits;
  const Slot& slot = slots_[blamed];
  if (slot.loss && slot.lost_in == standing.epoch) exits.insert(exits.begin(), *slot.loss);
  return exits;
}

int Crew::alive() const { return static_cast<int>(std::ranges::count_if(slots_, &Slot::running)); }

bool Crew::IsOutsider(int rank, const Standing& standing) const {
  return standing.epoch > 0 &&
         (!standing.last_members.contains(rank) || slots_[rank].replaced_in == standing.epoch);
}

bool Crew::MembersHaveEnded(const Standing& standing) const {
  for (int rank = 0; rank < slots_.size(); ++rank) {
    if (runs(rank) && !IsOutsider(rank, standing)) return false;
  }
  return true;
}

}  // namespace peertrain::server
