// Who is with the coordinator, and how they are made into a membership.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "protocol/membership.h"

namespace peertrain::server {

// Names one call. Never reused, and later calls have higher ones.
using CallId = uint64_t;

// A call that has joined.
struct Attendee {
  Application application;
  // In the latest epoch; -1 for a newcomer.
  int rank = -1;
  // Whether it waits for a Welcome.
  bool applying = true;
  bool departing = false;
  // Its part of the current round, and of the current snapshot.
  std::optional<std::string> contribution;
  std::optional<Held> held;
  // The batch that it has said it is computing, or -1.
  int64_t attempt = -1;
  // Its latest, without the spans; when that came; and when the contribution did.
  Pulse pulse;
  std::chrono::milliseconds heard_at{0};
  std::chrono::milliseconds contributed_at{0};

  bool is_member() const { return rank >= 0; }
  // By the rank that it was started with, as its launcher shows it.
  std::string Name() const;
};

using Roster = std::map<CallId, Attendee>;

// The calls in the order of their next ranks: first those on the home host, and as far as may be
// in the order in which they were started.
std::vector<CallId> InRankOrder(const Roster& roster, const std::string& home);

// For each part of the snapshot, the place among `calls` of one that holds it. Unset if a part is
// nowhere.
std::optional<std::vector<int>> FindHolders(const Roster& roster, const std::vector<CallId>& calls,
                                            const Manifest& manifest);

struct Cut {
  CallId evicted = 0;
  CallId other = 0;
};
// Of the pairs that cannot reach each other, the worker that is in most; among equals, the last in
// rank order.
std::optional<Cut> FindCut(const Roster& roster, const std::string& home);

// For a job that cannot start because of it.
std::string DescribeCut(const Roster& roster, const Cut& cut);

// "rank 2" or "ranks 1, 2, 5".
std::string NameRanks(std::vector<int> ranks);

}  // namespace peertrain::server
