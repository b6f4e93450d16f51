#include "watch/status_table.h"

#include <algorithm>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "coordinator/roster.h"
#include "transport/endpoint.h"

namespace peertrain::server {
namespace {

using Row = std::vector<std::string>;

std::string Aligned(const std::vector<Row>& rows) {
  std::vector<size_t> widths(rows.front().size());
  for (const Row& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const Row& row : rows) {
    for (size_t i = 0; i + 1 < row.size(); ++i) {
      text.append(row[i]).append(widths[i] - row[i].size() + 2, ' ');
    }
    absl::StrAppend(&text, row.back(), "\n");
  }
  return text;
}

std::string InUnits(int64_t bytes) {
  constexpr const char* kUnits[] = {"kB", "MB", "GB"};
  if (bytes < 1000) return absl::StrCat(bytes, " B");
  double amount = static_cast<double>(bytes) / 1000;
  size_t unit = 0;
  for (; amount >= 1000 && unit + 1 < std::size(kUnits); ++unit) amount /= 1000;
  return absl::StrFormat("%.1f %s", amount, kUnits[unit]);
}

std::string AddressOf(const Member& member) {
  const bool everywhere = HostOf(member.address) == kEveryAddress;
  return absl::Utf8SafeCEscape(everywhere ? JoinHostAndPort(member.host, PortOf(member.address))
                                          : member.address);
}

std::string Doing(const MemberStatus& member) {
  const Pulse& pulse = member.pulse;
  if (!pulse.awaited.empty()) {
    return absl::StrFormat("waits for %s (%.1f s)", absl::Utf8SafeCEscape(pulse.awaited),
                           pulse.waited_seconds);
  }
  if (member.silent_seconds < 2 * kPulseInterval.count()) return "works";
  return absl::StrFormat("busy for %.0f s", member.silent_seconds);
}

std::string WaitingShare(const TimeSplit& seconds) {
  double total = 0;
  for (const PhaseField& phase : kPhases) total += seconds.*phase.seconds;
  return absl::StrFormat("%.0f%%", total > 0 ? 100 * seconds.wait / total : 0);
}

std::string Stage(const Description& job) {
  if (job.done) return "is done";
  if (job.running) return "runs on " + CountWorkers(std::ssize(job.members));
  if (job.epoch > 0) return "is ending";
  std::vector<int> missing;
  for (int rank = 0; rank < job.founders; ++rank) {
    const auto has_it = [&](const MemberStatus& each) { return each.member.rank == rank; };
    if (std::ranges::none_of(job.members, has_it)) missing.push_back(rank);
  }
  return missing.empty() ? "is starting" : "waits for " + NameRanks(missing) + " to join";
}

}  // namespace

JobStats ProgressOf(const Description& job) {
  JobStats most;
  for (const MemberStatus& member : job.members) {
    if (member.pulse.job.batches > most.batches) most = member.pulse.job;
  }
  return most;
}

double SpeedOf(const MemberStatus& member, double Pulse::*speed) {
  // A worker tells of itself between batches, however long those are.
  const double rate = member.pulse.batches_per_second;
  const bool is_stale =
      member.silent_seconds > 5 * kPulseInterval.count() && member.silent_seconds * rate > 2;
  return is_stale ? 0 : member.pulse.*speed;
}

std::string StatusTable(const std::string& address, const Description& job) {
  std::string text = absl::StrCat("the job at ", address, " ", Stage(job), "\n");
  if (job.members.empty()) return text;
  const auto counts_items = [](const MemberStatus& each) {
    return each.pulse.items_per_second > 0;
  };
  const auto counter = std::ranges::find_if(job.members, counts_items);
  const bool has_items = counter != job.members.end();
  const std::string unit =
      (has_items ? absl::Utf8SafeCEscape(counter->pulse.items_name) : "batches") + "/s";
  const auto as_speed = [&](double speed) {
    return absl::StrFormat("%.*f", has_items ? 0 : 1, speed);
  };

  std::vector<Row> rows = {
      {"rank", "host", "address", "device", "shard", "version", unit, "waiting", "now"}};
  double total = 0;
  for (const MemberStatus& each : job.members) {
    const double speed =
        SpeedOf(each, has_items ? &Pulse::items_per_second : &Pulse::batches_per_second);
    total += speed;
    rows.push_back({absl::StrCat(each.member.rank), absl::Utf8SafeCEscape(each.member.host),
                    AddressOf(each.member), absl::Utf8SafeCEscape(each.member.device),
                    InUnits(each.pulse.shard_bytes), absl::StrCat(each.pulse.version),
                    as_speed(speed), WaitingShare(each.pulse.worker.seconds), Doing(each)});
  }
  if (job.epoch > 0) {
    const JobStats progress = ProgressOf(job);
    absl::StrAppendFormat(&text, "%d batches, %s %s, %.1f%% of gradients used\n", progress.batches,
                          as_speed(total), unit, 100 * progress.share_used());
  }
  return absl::StrCat(text, "\n", Aligned(rows));
}

}  // namespace peertrain::server
