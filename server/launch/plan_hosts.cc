#include "launch/plan_hosts.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "launch/worker_setup.h"
#include "transport/access.h"
#include "transport/host_network.h"

namespace peertrain::server {
namespace {

absl::Status CheckHostFlags(const Arguments& arguments) {
  const bool has_hosts = arguments.hosts || arguments.hostfile;
  if (arguments.hosts && arguments.hostfile)
    return BadInput("give --hosts or --hostfile, not both");
  if (has_hosts && arguments.join) {
    return BadInput("--join adds workers on its own host: leave out the hosts, and run it there");
  }
  if (arguments.coordinator && !has_hosts) {
    return BadInput("--coordinator needs --hosts or --hostfile, to tell each host its ranks");
  }
  const char* for_ssh = arguments.ssh                    ? "--ssh"
                        : arguments.stage                ? "--stage"
                        : !arguments.stage_files.empty() ? "--stage-file"
                                                         : nullptr;
  if (for_ssh == nullptr || (has_hosts && !arguments.coordinator)) return absl::OkStatus();
  return BadInput(for_ssh, " is for hosts that are reached through ssh: ",
                  has_hosts ? "leave out --coordinator" : "give --hosts or --hostfile");
}

}  // namespace

absl::Status PlanHosts(const Arguments& arguments, Plan& plan) {
  RETURN_IF_ERROR(CheckHostFlags(arguments));
  std::optional<int> workers;
  if (arguments.workers) {
    ASSIGN_OR_RETURN(workers, ReadCount("--workers", *arguments.workers, 1, kMaxWorkers));
  }
  if (arguments.hosts || arguments.hostfile) {
    ASSIGN_OR_RETURN(std::vector<Host> entries,
                     arguments.hosts ? ParseHosts(*arguments.hosts)
                                     : ReadHostfile(arguments.hostfile.value_or("")));
    plan.over_ssh = !arguments.coordinator;
    MarkLocal(entries, /*look_up_names=*/!plan.over_ssh);
    ASSIGN_OR_RETURN(plan.hosts, DealRanks(entries, workers));
    workers = plan.hosts.back().first_rank + plan.hosts.back().workers;
  }
  if (!workers) {
    return BadInput(
        "--workers N is required, or --hosts, before the config or program; see peertrain-launch "
        "--help");
  }
  plan.workers = plan.own_workers = *workers;
  plan.ssh = absl::StrSplit(arguments.ssh.value_or("ssh"), ' ', absl::SkipEmpty());
  if (plan.ssh.empty()) return BadInput("--ssh is empty: give a command such as \"ssh -p 2222\"");
  plan.stage_files = arguments.stage_files;
  plan.stage = arguments.stage || !plan.stage_files.empty();
  return absl::OkStatus();
}

absl::Status PlanVariables(const Arguments& arguments, Plan& plan) {
  for (char** each = environ; plan.over_ssh && *each != nullptr; ++each) {
    const std::pair<std::string, std::string> parts =
        absl::StrSplit(*each, absl::MaxSplits('=', 1));
    const std::string& name = parts.first;
    if (name == "OMP_NUM_THREADS" || (name.starts_with("PEERTRAIN_") && !LauncherSets(name))) {
      plan.variables.insert(parts);
    }
  }
  for (const std::string& text : arguments.variables) {
    const size_t equals = text.find('=');
    const std::string name = text.substr(0, equals);
    const auto in_a_name = [](char c) { return absl::ascii_isalnum(c) || c == '_'; };
    if (name.empty() || !std::ranges::all_of(name, in_a_name)) {
      return BadInput("--env has the name \"", absl::Utf8SafeCEscape(name),
                      "\": give NAME, or NAME=VALUE");
    }
    if (LauncherSets(name)) {
      return BadInput("--env cannot give ", name,
                      ", which the launcher sets: use its option; see peertrain-launch --help");
    }
    const char* value = equals == std::string::npos ? std::getenv(name.c_str()) : &text[equals + 1];
    if (value == nullptr) return BadInput("--env names ", name, ", which is not set here");
    plan.variables[name] = value;
  }
  return absl::OkStatus();
}

absl::Status PlanOwnPart(const std::string& address, Plan& plan) {
  if (HostOf(address).value_or("").empty() || PortOf(address) == 0) {
    return BadInput("--coordinator is \"", absl::Utf8SafeCEscape(address),
                    "\": give the first host's name or address and a port, as in a:7070");
  }
  if (!plan.job.listen.empty()) return BadInput("give --coordinator or --listen, not both");
  if (plan.hosts.size() > 1 && plan.job.credentials.empty()) {
    return BadInput(
        "--coordinator needs --credentials FILE: a file in a folder that all hosts share, or a "
        "copy on each; `peertrain-launch --workers 1 --credentials FILE` makes one");
  }
  const auto own = std::ranges::find_if(plan.hosts, &Host::local);
  if (own == plan.hosts.end()) {
    return BadInput("this host, ", HostName(),
                    ", has no workers in the list of hosts: name it there, or give its address");
  }
  plan.first_rank = own->first_rank;
  plan.own_workers = own->workers;
  (own == plan.hosts.begin() ? plan.job.listen : plan.join) = address;
  return absl::OkStatus();
}

}  // namespace peertrain::server
