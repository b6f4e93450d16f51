#include "actor/time_book.h"

#include <utility>

#include "transport/awake_timer.h"

namespace peertrain {

TimeSplit TimeBook::SplitAt(Clock::time_point now) const {
  TimeSplit split = split_;
  if (!phase_) return split;
  const Phase open = step_began_at_ ? Phase::kOptimizer : *phase_;
  split.*kPhases[static_cast<int>(open)].seconds += Seconds(now - counted_until_);
  return split;
}

TimeBook::Clock::time_point TimeBook::CountUntilNow() {
  const Clock::time_point now = Clock::now();
  split_ = SplitAt(now);
  return counted_until_ = now;
}

void TimeBook::AddSpan(Phase phase, int64_t batch, Clock::time_point begin, Clock::time_point end) {
  const auto microseconds = [&](Clock::time_point time) {
    return std::chrono::floor<std::chrono::microseconds>(time.time_since_epoch() + offset_).count();
  };
  const int64_t start = microseconds(begin);
  if (keeps_spans_) spans_.push_back({phase, batch, start, microseconds(end) - start});
}

void TimeBook::Switch(std::optional<Phase> phase, int64_t batch) {
  const std::lock_guard lock(mutex_);
  if (phase == phase_) return;
  const Clock::time_point now = CountUntilNow();
  if (phase_) AddSpan(*phase_, batch_, entered_at_, now);
  phase_ = phase;
  batch_ = batch;
  entered_at_ = now;
}

void TimeBook::NoteStep(bool begins) {
  const std::lock_guard lock(mutex_);
  const Clock::time_point now = CountUntilNow();
  if (step_began_at_) AddSpan(Phase::kOptimizer, -1, *step_began_at_, now);
  step_began_at_ = begins ? std::optional(now) : std::nullopt;
}

bool TimeBook::started() const {
  const std::lock_guard lock(mutex_);
  return phase_.has_value();
}

TimeSplit TimeBook::split() const {
  const std::lock_guard lock(mutex_);
  return SplitAt(Clock::now());
}

void TimeBook::KeepSpans(bool keep) {
  const std::lock_guard lock(mutex_);
  keeps_spans_ = keep;
}

std::vector<TraceSpan> TimeBook::TakeSpans() {
  const std::lock_guard lock(mutex_);
  return std::exchange(spans_, {});
}

}  // namespace peertrain
