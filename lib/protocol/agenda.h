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
  explicit Agenda(const JobLayout& layout) : layout_(layout), next_pause_(PauseAfter(0)) {}

  // What comes next for a worker whose next batch would be this one.
  Task TaskBefore(int64_t batch) const {
    return batch < layout_.FirstBatch(next_pause_) ? Task::kBatch : Task::kPause;
  }
  // Whether the coming pause is after the job's last batch.
  bool last_pause() const { return next_pause_ == layout_.last_version(); }
  void PassPause() { next_pause_ = PauseAfter(next_pause_); }

 private:
  int64_t PauseAfter(int64_t version) const {
    const int64_t every = layout_.pause_every;
    if (every == 0) return layout_.last_version();
    const int64_t multiple = (layout_.FirstBatch(version) / every + 1) * every;
    return std::min(layout_.last_version(), layout_.VersionOf(multiple - 1) + 1);
  }

  JobLayout layout_;
  // A version.
  int64_t next_pause_;
};

}  // namespace peertrain
