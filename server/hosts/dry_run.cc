#include "hosts/dry_run.h"

#include <algorithm>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "hosts/child.h"
#include "hosts/stage.h"
#include "protocol/membership.h"
#include "transport/host_network.h"

namespace peertrain::server {
namespace {

// As it can be typed into bash, and with no control character.
std::string AsTyped(const std::string& word) {
  if (std::ranges::none_of(word, absl::ascii_iscntrl)) return ShellQuote(word);
  return absl::StrCat("$'", absl::Utf8SafeCEscape(word), "'");
}

template <typename Range>
std::string AllAsTyped(const Range& words) {
  return absl::StrJoin(words, " ",
                       [](std::string* out, const auto& word) { *out += AsTyped(word); });
}

std::string DescribeCoordinator(const Plan& plan) {
  if (!plan.join.empty()) return "at " + AsTyped(plan.join);
  const JobSettings& job = plan.job;
  const bool alone = std::ranges::all_of(plan.hosts, &Host::local);
  return absl::StrCat("on this host, ", !job.listen.empty() ? "at " + AsTyped(job.listen)
                                        : !job.interface.empty()
                                            ? "at the address of " + AsTyped(job.interface)
                                        : alone ? "on loopback"
                                                : "at the address that leads to the others");
}

}  // namespace

absl::StatusOr<std::string> DescribePlan(const Plan& plan) {
  std::vector<Host> hosts = plan.hosts;
  if (hosts.empty()) hosts = {{.name = HostName(), .workers = plan.workers, .local = true}};
  std::string text;
  for (const Host& host : hosts) {
    absl::StrAppend(&text, host.name, ": ", NameRanksOf(host), ", ",
                    host.local      ? "on this host"
                    : plan.over_ssh ? "through " + AllAsTyped(plan.ssh)
                                    : "by the same command there",
                    plan.stage && !host.local ? ", in ~/" + StageOf(host) : "", "\n");
  }
  absl::StrAppend(
      &text, "command: ", plan.command.empty() ? "the job's own" : AllAsTyped(plan.command), "\n");
  absl::StrAppend(&text, "threads per worker: ",
                  plan.over_ssh && plan.threads_by_default ? "the least share of any host's cores"
                                                           : absl::StrCat(plan.threads),
                  "\ncoordinator: ", DescribeCoordinator(plan), "\n");
  std::vector<std::string> names;
  names.reserve(plan.variables.size());
  for (const auto& [name, value] : plan.variables) names.push_back(name);
  if (!names.empty()) absl::StrAppend(&text, "variables: ", AllAsTyped(names), "\n");
  if (plan.stage) {
    ASSIGN_OR_RETURN(Cargo cargo, ListCargo(plan));
    for (const auto& [name, source] : cargo.tools) cargo.files.insert(source);
    absl::StrAppend(&text, "staged: ", AllAsTyped(cargo.files), "\n");
  }
  if (plan.adds_workers()) return text + "output: where the job already writes it\n";
  const Host& home = hosts.front();
  std::error_code ignored;
  const std::string folder = plan.stage && !home.local
                                 ? "~/" + StageOf(home)
                                 : AsTyped(std::filesystem::current_path(ignored));
  return absl::StrCat(
      text, "output: on ", home.name,
      home.local || plan.over_ssh ? ", where relative paths start at " + folder : "", "\n");
}

}  // namespace peertrain::server
