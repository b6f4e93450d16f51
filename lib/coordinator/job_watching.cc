// What a job tells people of itself.

#include <cmath>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "coordinator/job.h"
#include "coordinator/watch.h"
#include "transport/awake_timer.h"

namespace peertrain::server {

void Job::Hear(CallId call, Pulse pulse) {
  if (!roster_.contains(call)) return Reject(call, "did not join first");
  Attendee& attendee = roster_.at(call);
  std::vector<TraceSpan> spans = std::exchange(pulse.spans, {});
  if (rules_.traced && !spans.empty()) {
    spans_.push_back({attendee.application.member, std::move(spans)});
  }
  attendee.pulse = std::move(pulse);
  attendee.heard_at = now_;
}

void Job::WarnOfStall() {
  if (state_ != JobState::kRunning || now_ < next_look_) return;
  next_look_ = now_ + Time(kPulseInterval) / 2;
  const std::vector<MemberStatus> members = StatusOfMembers(roster_, now_);
  const double least = Seconds(rules_.stall_warning);
  if (!FindStall(members, least)) stall_warnings_ = 0;
  if (std::optional<Stall> stall = FindStall(members, std::ldexp(least, stall_warnings_))) {
    ++stall_warnings_;
    Warn(std::move(stall->text), stall->waiter);
  }
}

void Job::Warn(std::string text, int rank) {
  if (!rules_.in_worker) return warnings_.push_back(std::move(text));
  for (const auto& [call, attendee] : roster_) {
    if (attendee.rank == rank) Tell({call}, Warning{text});
  }
}

std::string Job::NameFounders(const std::set<int>& ranks) const {
  if (rules_.hosts.empty()) return NameRanks({ranks.begin(), ranks.end()});
  std::map<std::string, std::vector<int>> by_host;
  for (const int rank : ranks) by_host[rules_.hosts.at(rank)].push_back(rank);
  std::string names;
  for (const auto& [host, there] : by_host) {
    absl::StrAppend(&names, names.empty() ? "" : " and ", NameRanks(there), " on ", host);
  }
  return names;
}

Description Job::Describe(bool with_members) const {
  Description description = rules_.description;
  description.running = state_ == JobState::kRunning && !stopping_;
  description.heritage = heritage_;
  description.done = state_ == JobState::kDone;
  description.extra_ranks = last_extras_;
  description.ranks = last_members_;
  if (with_members) description.members = StatusOfMembers(roster_, now_);
  description.founders = rules_.workers;
  description.epoch = epoch_;
  return description;
}

std::vector<std::string> Job::TakeWarnings() { return std::exchange(warnings_, {}); }

std::vector<TracedSpans> Job::TakeSpans() { return std::exchange(spans_, {}); }

}  // namespace peertrain::server
