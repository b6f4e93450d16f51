#pragma once

#include <cstdint>

#include "protocol/job_layout.h"

namespace peertrain {

// One thing that a worker does.
enum class Task {
  kBatch,
  // All workers meet, with every gradient applied, and pull the whole model.
  kPause,
  // The same without the pull.
  kBarrier,
};

// Where an indexed job's pauses fall.
class Agenda {
 public:
  // `paused_at` is as in Bookmark.
  explicit Agenda(const JobLayout& layout, int64_t paused_at = 0)
      : layout_(layout),
        paused_at_(paused_at),
        next_pause_(std::max(PauseAfter(paused_at), layout.VersionOf(layout.first_batch))) {}

  // What comes next for a worker whose next batch would be this one.
  Task TaskBefore(int64_t batch) const {
    return batch < layout_.FirstBatch(next_pause_) ? Task::kBatch : Task::kPause;
  }
  // Whether the coming pause is after the job's last batch.
  bool last_pause() const { return next_pause_ == layout_.last_version(); }
  void PassPause() {
    paused_at_ = layout_.FirstBatch(next_pause_);
    next_pause_ = PauseAfter(paused_at_);
  }
  int64_t paused_at() const { return paused_at_; }

 private:
  int64_t PauseAfter(int64_t batches) const {
    const int64_t every = layout_.pause_every;
    if (every == 0) return layout_.last_version();
    const int64_t multiple = (batches / every + 1) * every;
    return std::min(layout_.last_version(), layout_.VersionOf(multiple - 1) + 1);
  }

  JobLayout layout_;
  int64_t paused_at_;
  // A version.
  int64_t next_pause_;
};

}  // namespace peertrain
