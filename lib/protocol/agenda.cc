#include "protocol/agenda.h"

#include <algorithm>

namespace peertrain {

Agenda::Agenda(const JobLayout& layout)
    : layout_(layout), next_batch_(layout.rank), next_pause_(PauseAfter(0)) {}

std::optional<Task> Agenda::Next() {
  if (finished_) return std::nullopt;
  if (next_batch_ < layout_.FirstBatch(next_pause_)) {
    const Task task{.version = layout_.VersionOf(next_batch_), .batch = next_batch_};
    next_batch_ += layout_.workers;
    return task;
  }
  const Task pause{.version = next_pause_};
  finished_ = next_pause_ == layout_.last_version();
  next_pause_ = PauseAfter(next_pause_);
  return pause;
}

int64_t Agenda::PauseAfter(int64_t version) const {
  const int64_t every = layout_.pause_every;
  if (every == 0) return layout_.last_version();
  const int64_t multiple = (layout_.FirstBatch(version) / every + 1) * every;
  return std::min(layout_.last_version(), layout_.VersionOf(multiple - 1) + 1);
}

}  // namespace peertrain
