#include "coordinator/watch.h"

#include <algorithm>

#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "transport/awake_timer.h"

namespace peertrain::server {
namespace {

// A worker that waits goes on sending, so after this it has gone back to work.
constexpr double kFreshSeconds = 2.5 * kPulseInterval.count();

}  // namespace

std::vector<MemberStatus> StatusOfMembers(const Roster& roster, std::chrono::milliseconds now) {
  std::vector<int> absent;
  bool has_members = false;
  for (const auto& [call, attendee] : roster) {
    has_members |= attendee.is_member();
    if (attendee.is_member() && !attendee.contribution) absent.push_back(attendee.rank);
  }
  const std::string meeting = NameRanks(absent) + " to meet the others";
  std::vector<MemberStatus> members;
  for (const auto& [call, attendee] : roster) {
    if (has_members && !attendee.is_member()) continue;
    MemberStatus status{attendee.application.member, attendee.pulse,
                        Seconds(now - attendee.heard_at)};
    if (attendee.is_member()) status.member.rank = attendee.rank;
    if (attendee.applying || attendee.contribution) {
      status.pulse.awaited = attendee.applying ? "all workers to gather" : meeting;
      status.pulse.waited_seconds =
          Seconds(now - (attendee.applying ? attendee.heard_at : attendee.contributed_at));
    } else if (status.silent_seconds > kFreshSeconds) {
      status.pulse.awaited.clear();
      status.pulse.waited_seconds = 0;
    }
    members.push_back(std::move(status));
  }
  std::ranges::sort(members, {}, [](const MemberStatus& each) { return each.member.rank; });
  return members;
}

std::optional<Stall> FindStall(const std::vector<MemberStatus>& members, double seconds) {
  const auto waiter = std::ranges::find_if(members, [&](const MemberStatus& each) {
    return !each.pulse.awaited.empty() && each.pulse.waited_seconds >= seconds;
  });
  if (waiter == members.end()) return std::nullopt;
  const MemberStatus* first = nullptr;
  std::vector<int> others;
  for (const MemberStatus& each : members) {
    if (!each.pulse.awaited.empty() || each.silent_seconds < seconds) continue;
    if (first != nullptr) others.push_back(each.member.rank);
    if (first == nullptr) first = &each;
  }
  if (first == nullptr) return std::nullopt;
  return Stall{
      waiter->member.rank,
      absl::StrFormat("the job is stalled: rank %d on %s has been busy for %.0f s%s; rank %d waits "
                      "for %s",
                      first->member.rank, absl::Utf8SafeCEscape(first->member.host),
                      first->silent_seconds, others.empty() ? "" : ", like " + NameRanks(others),
                      waiter->member.rank, absl::Utf8SafeCEscape(waiter->pulse.awaited))};
}

}  // namespace peertrain::server
