#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "launch/job_view.h"
#include "launch/verdict.h"

namespace peertrain::server {

// One launcher's workers: which still run, which to replace, and whose exit counts against the job.
// Does no I/O.
class Crew {
 public:
  enum class Sequel {
    // Start another process with this rank.
    kReplace,
    // The job goes on without it, if it can.
    kDoWithout,
    // It is part of the Evidence.
    kJudge,
    // The job had ended without it.
    kIgnore,
  };

  Crew(int workers, int min_workers, int max_restarts)
      : min_workers_(min_workers), max_restarts_(max_restarts), slots_(workers) {}

  // Another launcher starts this rank.
  void Exclude(int rank) { slots_[rank].running = false; }

  Sequel Ended(Exit exit, const Standing& standing);
  void ReplaceNoMore() { replacing_ = false; }

  // Lines that say what happened and what follows. One that the job may not survive is kept back
  // until it has.
  std::vector<std::string> TakeNotes(const Standing& standing);
  // The losses whose notes are still kept back.
  const std::vector<Exit>& untold() const { return untold_; }

  // The exits that bear on how the job has ended, in order of time.
  std::vector<Exit> Evidence(const Standing& standing) const;

  // Replacements that are being started count.
  int alive() const;
  bool runs(int rank) const { return slots_[rank].running; }
  bool was_replaced(int rank) const { return slots_[rank].replaced_in.has_value(); }
  // Whether the job has begun, and this rank's latest process is no part of its latest epoch.
  bool IsOutsider(int rank, const Standing& standing) const;
  bool MembersHaveEnded(const Standing& standing) const;

 private:
  struct Slot {
    bool running = true;
    // The epoch in which its latest process was started, unless that is the first.
    std::optional<uint32_t> replaced_in;
    // The last time that the running job lost a member of this rank.
    std::optional<Exit> loss;
    uint32_t lost_in = 0;
  };

  Sequel Lose(const Exit& exit, const Standing& standing);
  std::string WithoutIt(const Exit& exit) const;

  const int min_workers_;
  const int max_restarts_;
  int restarts_ = 0;
  bool replacing_ = true;
  std::vector<Slot> slots_;
  std::vector<Exit> judged_;
  std::vector<std::string> notes_;
  std::vector<Exit> untold_;
};

// Whether it exited as a worker does that has handed over its shard.
bool HasLeft(const Exit& exit);

}  // namespace peertrain::server
