#pragma once

#include <cstdint>
#include <optional>

#include "protocol/job_layout.h"

namespace peertrain {

// One thing that a worker does with a version of the parameters.
struct Task {
  int64_t version = 0;
  // Unset for a pause.
  std::optional<int64_t> batch;
};

// A worker's tasks, in order: its own batches and everybody's pauses. The last one is a pause.
class Agenda {
 public:
  explicit Agenda(const JobLayout& layout);

  std::optional<Task> Next();

 private:
  int64_t PauseAfter(int64_t version) const;

  JobLayout layout_;
  int64_t next_batch_;
  int64_t next_pause_;
  bool finished_ = false;
};

}  // namespace peertrain
