#include "actor/time_book.h"

#include <algorithm>
#include <utility>

#include "transport/awake_timer.h"

namespace peertrain {

double TimeBook::OpenSeconds(Clock::time_point now) const {
  return std::max(0.0, Seconds(now - entered_at_ - stepped_));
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
  const Clock::time_point now = Clock::now();
  if (phase_) {
    split_.*kPhases[static_cast<int>(*phase_)].seconds += OpenSeconds(now);
    AddSpan(*phase_, batch_, entered_at_, now);
  }
  phase_ = phase;
  batch_ = batch;
  entered_at_ = now;
  stepped_ = {};
}

void TimeBook::NoteStep(bool begins) {
  const std::lock_guard lock(mutex_);
  const Clock::time_point now = Clock::now();
  const Clock::time_point began_at = std::exchange(step_began_at_, now);
  if (begins) return;
  stepped_ += now - began_at;
  split_.optimizer += Seconds(now - began_at);
  AddSpan(Phase::kOptimizer, -1, began_at, now);
}

bool TimeBook::started() const {
  const std::lock_guard lock(mutex_);
  return phase_.has_value();
}

TimeSplit TimeBook::split() const {
  const std::lock_guard lock(mutex_);
  TimeSplit split = split_;
  if (phase_) split.*kPhases[static_cast<int>(*phase_)].seconds += OpenSeconds(Clock::now());
  return split;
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
