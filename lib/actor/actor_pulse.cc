// How an Actor tells the coordinator what it is doing.

#include "absl/strings/str_cat.h"
#include "actor/actor.h"
#include "transport/awake_timer.h"

namespace peertrain {

void Actor::SendPulse() {
  // Speeds are taken over this many pulses.
  constexpr size_t kWindow = 5;
  const auto now = std::chrono::steady_clock::now();
  Pulse pulse{.job = job_stats(),
              .worker = worker_stats(),
              .items_name = options_.items_name,
              .spans = time_.TakeSpans()};
  if (!marks_.empty()) {
    const Mark& oldest = marks_.front();
    pulse.batches_per_second = (batches_computed_ - oldest.batches) / Seconds(now - oldest.time);
    pulse.items_per_second = (items_computed_ - oldest.items) / Seconds(now - oldest.time);
  }
  marks_.push_back({now, batches_computed_, items_computed_});
  if (marks_.size() > kWindow) marks_.pop_front();

  if (exchange_.has_participant()) {
    exchange_.Access([&](Participant& participant) {
      const Node& node = participant.shared();
      pulse.version = node.owner().version();
      pulse.shard_bytes = node.plan().shard(layout_.rank).values * int64_t{sizeof(float)};
      if (!waiting_since_ || participant.ready()) return;
      const Key& key = model_.params()[participant.AwaitedTensor()].key;
      pulse.awaited = absl::StrCat(participant.DescribeWait(), ", for ", key.ToString());
      pulse.waited_seconds = Seconds(now - *waiting_since_);
    });
  }
  coordinator_->Report(pulse);
}

void Actor::TendPulse() {
  for (const std::string& warning : coordinator_->TakeWarnings()) {
    if (options_.warn) options_.warn(warning);
  }
  if (marks_.empty() || std::chrono::steady_clock::now() - marks_.back().time >= kPulseInterval) {
    SendPulse();
  }
}

}  // namespace peertrain
