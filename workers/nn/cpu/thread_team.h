#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>

namespace peertrain::trainer {

// Cuts [0, size) into `parts` nearly equal stretches, which start at multiples of `grain`.
struct Split {
  int64_t size = 0;
  int64_t parts = 1;
  int64_t grain = 1;

  int64_t first(int64_t part) const {
    return std::min(size, (size + grain - 1) / grain * part / parts * grain);
  }
  int64_t count(int64_t part) const { return first(part + 1) - first(part); }
};

// Refers to a callable, which must outlive it. Unlike std::function, it never allocates.
class TaskRef {
 public:
  template <typename Task>
  TaskRef(const Task& task)  // NOLINT(google-explicit-constructor)
      : task_(&task),
        call_([](const void* erased, int64_t i) { (*static_cast<const Task*>(erased))(i); }) {}

  void operator()(int64_t i) const { call_(task_, i); }

 private:
  const void* task_;
  void (*call_)(const void* task, int64_t i);
};

// Runs tasks on several threads, with denormals flushed to zero. A team of one starts no thread.
class ThreadTeam {
 public:
  explicit ThreadTeam(int threads);
  ~ThreadTeam();

  int threads() const { return threads_; }

  // One part for each thread, as far as there are grains.
  Split Share(int64_t size, int64_t grain) const {
    return {size, std::min<int64_t>(threads_, (size + grain - 1) / grain), grain};
  }

  // Calls task(0) to task(tasks − 1), and waits for them. One caller at a time.
  void Run(int64_t tasks, TaskRef task) const;

  // Calls task(first, count) for each part of Share(size, grain).
  template <typename Task>
  void ForShares(int64_t size, int64_t grain, const Task& task) const {
    const Split split = Share(size, grain);
    Run(split.parts, [&](int64_t part) { task(split.first(part), split.count(part)); });
  }

 private:
  class Helpers;

  int threads_;
  std::unique_ptr<Helpers> helpers_;
};

}  // namespace peertrain::trainer
