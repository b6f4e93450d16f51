#include "coordinator/roster.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace peertrain::server {

std::string Attendee::Name() const {
  const Member& member = application.member;
  if (application.arrival != Arrival::kExtra) return absl::StrCat("rank ", member.rank);
  // Each launcher that joins counts its workers from 0.
  return absl::StrCat("added rank ", member.rank, " on ", absl::Utf8SafeCEscape(member.host));
}

std::vector<CallId> InRankOrder(const Roster& roster, const std::string& home) {
  std::vector<CallId> calls;
  calls.reserve(roster.size());
  for (const auto& [call, attendee] : roster) calls.push_back(call);
  std::ranges::sort(calls, {}, [&](CallId call) {
    const Application& application = roster.at(call).application;
    const bool extra = application.arrival == Arrival::kExtra;
    // Rank 0 must be at home, but the others keep their numbers.
    return std::tuple(extra, extra ? 0 : application.member.rank, call);
  });
  const auto writer = std::ranges::find_if(
      calls, [&](CallId call) { return roster.at(call).application.member.host == home; });
  if (writer != calls.end()) std::rotate(calls.begin(), writer, writer + 1);
  return calls;
}

std::optional<std::vector<int>> FindHolders(const Roster& roster, const std::vector<CallId>& calls,
                                            const Manifest& manifest) {
  std::vector<int> holders(manifest.processes.size(), -1);
  for (int place = 0; place < calls.size(); ++place) {
    const Application& application = roster.at(calls[place]).application;
    if (!application.past) continue;
    for (const auto [snapshot, part] : application.past->holdings) {
      if (snapshot != manifest.id || part < 0 || part >= holders.size()) continue;
      // Its owner, if it is there, so that the work of serving is spread as the parts were.
      if (holders[part] < 0 || manifest.processes[part] == application.member.process) {
        holders[part] = place;
      }
    }
  }
  if (std::ranges::count(holders, -1) > 0) return std::nullopt;
  return holders;
}

std::optional<Cut> FindCut(const Roster& roster, const std::string& home) {
  std::map<uint64_t, CallId> members;
  for (const auto& [call, attendee] : roster) {
    if (attendee.is_member()) members[attendee.application.member.process] = call;
  }
  std::map<CallId, std::set<CallId>> cut_from;
  for (const auto& [process, call] : members) {
    const std::optional<Past>& past = roster.at(call).application.past;
    if (!past) continue;
    for (const uint64_t unreachable : past->unreachable) {
      if (unreachable == process || !members.contains(unreachable)) continue;
      cut_from[call].insert(members.at(unreachable));
      cut_from[members.at(unreachable)].insert(call);
    }
  }
  std::optional<Cut> worst;
  size_t most = 1;
  for (const CallId call : InRankOrder(roster, home)) {
    if (cut_from[call].size() < most) continue;
    most = cut_from[call].size();
    worst = {call, *cut_from[call].begin()};
  }
  return worst;
}

std::string DescribeCut(const Roster& roster, const Cut& cut) {
  const auto name = [&](CallId call) {
    const Member& member = roster.at(call).application.member;
    return absl::StrCat("rank ", member.rank, " on ", absl::Utf8SafeCEscape(member.host), " (",
                        member.address.substr(0, member.address.rfind(':')), ")");
  };
  return absl::StrCat(name(cut.evicted), " and ", name(cut.other),
                      " cannot connect to each other: open a --port-range in the firewall between "
                      "them, or choose another --interface");
}

std::string NameRanks(std::vector<int> ranks) {
  constexpr size_t kMostShown = 16;
  std::ranges::sort(ranks);
  const size_t count = ranks.size();
  ranks.resize(std::min(count, kMostShown));
  return absl::StrCat(count == 1 ? "rank " : "ranks ", absl::StrJoin(ranks, ", "),
                      count > kMostShown ? absl::StrCat(" and ", count - kMostShown, " more") : "");
}

}  // namespace peertrain::server
