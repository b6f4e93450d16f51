#pragma once

#include <chrono>
#include <cstdint>
#include <mutex>
#include <optional>
#include <vector>

#include "protocol/pulse.h"

namespace peertrain {

// Counts where the user's thread spends its time. A step of the optimizer, which any thread may
// run, is taken out of the phases that it fell into, so the parts add up to the time that has
// passed. Thread-safe.
class TimeBook {
 public:
  // Nothing is counted before the first call.
  void Enter(Phase phase, int64_t batch = -1) { Switch(phase, batch); }
  // Nor after this one.
  void Close() { Switch(std::nullopt, -1); }
  // As Owner::StepWatch.
  void NoteStep(bool begins);

  bool started() const;
  TimeSplit split() const;

  void KeepSpans(bool keep);
  std::vector<TraceSpan> TakeSpans();

 private:
  using Clock = std::chrono::steady_clock;

  void Switch(std::optional<Phase> phase, int64_t batch);
  // These three require the lock.
  TimeSplit SplitAt(Clock::time_point now) const;
  Clock::time_point CountUntilNow();
  void AddSpan(Phase phase, int64_t batch, Clock::time_point begin, Clock::time_point end);

  // From the steady clock to the calendar's, which hosts share.
  const Clock::duration offset_ =
      std::chrono::system_clock::now().time_since_epoch() - Clock::now().time_since_epoch();

  mutable std::mutex mutex_;
  std::optional<Phase> phase_;
  int64_t batch_ = -1;
  Clock::time_point entered_at_;
  // Set during a step.
  std::optional<Clock::time_point> step_began_at_;
  Clock::time_point counted_until_;
  TimeSplit split_;
  bool keeps_spans_ = false;
  std::vector<TraceSpan> spans_;
};

}  // namespace peertrain
