#pragma once

#include <chrono>
#include <cstdint>
#include <mutex>
#include <optional>
#include <vector>

#include "protocol/pulse.h"

namespace peertrain {

// Counts where the user's thread spends its time. A step of the optimizer, which any thread may
// run, is taken out of the phase that it fell into. Thread-safe.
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
  // These two require the lock.
  double OpenSeconds(Clock::time_point now) const;
  void AddSpan(Phase phase, int64_t batch, Clock::time_point begin, Clock::time_point end);

  // From the steady clock to the calendar's, which hosts share.
  const Clock::duration offset_ =
      std::chrono::system_clock::now().time_since_epoch() - Clock::now().time_since_epoch();

  mutable std::mutex mutex_;
  std::optional<Phase> phase_;
  int64_t batch_ = -1;
  Clock::time_point entered_at_;
  Clock::time_point step_began_at_;
  // Within the open phase.
  Clock::duration stepped_{0};
  TimeSplit split_;
  bool keeps_spans_ = false;
  std::vector<TraceSpan> spans_;
};

}  // namespace peertrain
