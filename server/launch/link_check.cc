#include "launch/link_check.h"

#include <algorithm>
#include <chrono>
#include <limits>

#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "base/status.h"
#include "transport/awake_timer.h"

namespace peertrain::server {
namespace {

constexpr int64_t kSmallProbe = 16;
constexpr int64_t kLargeProbe = 1 << 20;
constexpr size_t kMostLinksShown = 12;

// The best of a few, since a connection's window has to open first.
absl::StatusOr<double> SecondsToRead(Worker& worker, Pause& pause, const std::vector<Param>& tables,
                                     int owner) {
  constexpr int kTries = 4;
  const auto table = std::ranges::find_if(tables, [&](Param each) {
    return worker.OwnersOf(each).value_or(std::vector<int>()) == std::vector{owner};
  });
  if (table == tables.end())
    return absl::InternalError(absl::StrCat("rank ", owner, " owns no probe"));
  std::vector<float> values(worker.model().params()[table->index].size());
  double best = std::numeric_limits<double>::max();
  for (int i = 0; i < kTries; ++i) {
    const auto start = std::chrono::steady_clock::now();
    RETURN_IF_ERROR(pause.Read(*table, 0, values));
    best = std::min(best, Seconds(std::chrono::steady_clock::now() - start));
  }
  return best;
}

}  // namespace

LinkCheck::LinkCheck(const Placement& placement, Model& model)
    : speaks_for_host_(placement.local_rank == 0) {
  for (int i = 0; placement.local_workers < placement.workers && i < placement.workers; ++i) {
    const ParamOptions at_owner{.sparse = true, .frozen = true};
    const std::string name = absl::StrCat("probe", i);
    small_.push_back(model.Add({name, "small"}, {1, kSmallProbe}, Constant(1), at_owner));
    large_.push_back(model.Add({name, "large"}, {1, kLargeProbe}, Constant(1), at_owner));
  }
}

absl::StatusOr<std::vector<std::string>> LinkCheck::Run(Worker& worker, Pause& pause) const {
  std::vector<std::string> lines;
  if (small_.empty()) return lines;
  ASSIGN_OR_RETURN(const std::vector<std::string> speaks,
                   worker.Gather(speaks_for_host_ ? "1" : ""));
  std::vector<int> speakers;
  for (int rank = 0; rank < speaks.size(); ++rank) {
    if (!speaks[rank].empty()) speakers.push_back(rank);
  }
  const auto host_of = [&](int rank) { return absl::Utf8SafeCEscape(worker.workers()[rank].host); };

  // In each turn every host reads from one other and is read by one, as in an update.
  const size_t own = std::ranges::find(speakers, worker.rank()) - speakers.begin();
  std::vector<std::pair<double, std::string>> links;
  for (size_t turn = 1; turn < speakers.size(); ++turn) {
    double seconds[2] = {};
    if (speaks_for_host_) {
      const int owner = speakers[(own + turn) % speakers.size()];
      ASSIGN_OR_RETURN(seconds[0], SecondsToRead(worker, pause, small_, owner));
      ASSIGN_OR_RETURN(seconds[1], SecondsToRead(worker, pause, large_, owner));
    }
    ASSIGN_OR_RETURN(const std::vector<std::string> all,
                     worker.Gather({reinterpret_cast<const char*>(seconds), sizeof seconds}));
    for (size_t reader = 0; reader < speakers.size(); ++reader) {
      all[speakers[reader]].copy(reinterpret_cast<char*>(seconds), sizeof seconds);
      const double speed = kLargeProbe * sizeof(float) / seconds[1];
      links.emplace_back(speed,
                         absl::StrFormat("  %s to %s: %.0f MB/s, round trip %.2f ms",
                                         host_of(speakers[(reader + turn) % speakers.size()]),
                                         host_of(speakers[reader]), speed / 1e6, 1e3 * seconds[0]));
    }
  }
  std::ranges::sort(links);
  lines.push_back(absl::StrCat("the ", links.size(), " links between hosts, slowest first:"));
  for (size_t i = 0; i < std::min(links.size(), kMostLinksShown); ++i) {
    lines.push_back(links[i].second);
  }
  if (links.size() > kMostLinksShown) lines.emplace_back("  ...");
  return lines;
}

}  // namespace peertrain::server
