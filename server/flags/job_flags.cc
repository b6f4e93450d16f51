#include "flags/job_flags.h"

#include <csignal>
#include <filesystem>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "base/status.h"
#include "transport/access.h"
#include "transport/host_network.h"

namespace peertrain::server {
namespace {

// Absolute, because workers may run in another folder.
absl::StatusOr<std::string> ReadPath(const char* flag, const std::string& text) {
  if (text.empty()) return BadInput(flag, " is empty: name a file");
  std::error_code error;
  const std::filesystem::path path = std::filesystem::absolute(text, error);
  if (!error) return path.string();
  return BadInput("cannot find ", absl::Utf8SafeCEscape(text), ": ", error.message());
}

absl::StatusOr<std::string> ReadMetricsAddress(const std::string& text) {
  const std::string address = HostOf(text) ? text : "127.0.0.1:" + text;
  if (PortOf(address) != 0 || address.ends_with(":0")) return address;
  return BadInput("--metrics is \"", absl::Utf8SafeCEscape(text),
                  "\": give a port, which is opened on loopback, or host:port");
}

}  // namespace

absl::StatusOr<JobSettings> ReadJobFlags(const JobFlags& flags, int workers) {
  JobSettings settings;
  if (flags.min_workers) {
    ASSIGN_OR_RETURN(settings.min_workers,
                     ReadCount("--min-workers", *flags.min_workers, 1, workers));
  }
  ASSIGN_OR_RETURN(settings.heartbeat,
                   ReadSeconds({"PEERTRAIN_HEARTBEAT", "--heartbeat", flags.heartbeat}));
  ASSIGN_OR_RETURN(settings.stall_warning, ReadSeconds({"PEERTRAIN_STALL_WARNING",
                                                        "--stall-warning", flags.stall_warning}));
  ASSIGN_OR_RETURN(settings.ports,
                   ReadPortRange({"PEERTRAIN_PORT_RANGE", "--port-range", flags.port_range}));
  if (flags.listen) settings.listen = WithPort(*flags.listen);
  if (flags.interface == "") return BadInput("--interface is empty: name one, such as eth0");
  settings.interface = flags.interface.value_or(Variable("PEERTRAIN_INTERFACE").value_or(""));
  if (const auto path = flags.credentials ? flags.credentials : Variable("PEERTRAIN_CREDENTIALS")) {
    ASSIGN_OR_RETURN(settings.credentials, ReadPath("--credentials", *path));
  }
  if (const auto path = flags.trace ? flags.trace : Variable("PEERTRAIN_TRACE")) {
    ASSIGN_OR_RETURN(settings.trace_file, ReadPath("--trace", *path));
  }
  if (flags.metrics) {
    ASSIGN_OR_RETURN(settings.metrics, ReadMetricsAddress(*flags.metrics));
  }
  ASSIGN_OR_RETURN(const bool insecure, SwitchVariable("PEERTRAIN_INSECURE", false));
  settings.insecure = flags.insecure || insecure;
  return settings;
}

absl::StatusOr<int> ReadCount(const char* name, const std::string& text, int least, int most) {
  int count = 0;
  if (absl::SimpleAtoi(text, &count) && count >= least && count <= most) return count;
  return BadInput(name, " is \"", absl::Utf8SafeCEscape(text), "\": give a whole number from ",
                  least, " to ", most);
}

std::string WithPort(const std::string& address) {
  if (IsIpAddress(address)) return JoinHostAndPort(address, 0);
  return address.ends_with(']') || !absl::StrContains(address, ':') ? address + ":0" : address;
}

absl::StatusOr<CoordinatorServer::Options> CoordinatorOptions(const JobSettings& settings,
                                                              int workers, const std::string& ip) {
  std::string address = settings.listen;
  if (address.empty()) {
    ASSIGN_OR_RETURN(const std::string own,
                     settings.interface.empty() ? ip : AddressOfInterface(settings.interface));
    address = JoinHostAndPort(own, 0);
  }
  return CoordinatorServer::Options{
      .workers = workers,
      .min_workers = settings.min_workers,
      .address = address,
      .credentials = settings.credentials,
      .insecure = settings.insecure,
      .heartbeat = settings.heartbeat.value_or(kDefaultHeartbeat),
      .stall_warning = settings.stall_warning.value_or(kDefaultStallWarning),
      .ports = settings.ports,
      .trace_file = settings.trace_file};
}

std::string InsecureWarning(const std::string& address) {
  if (IsLoopback(address)) {
    return "warning: --insecure changes nothing on loopback, where traffic is not encrypted anyway";
  }
  return "warning: with --insecure, the job's traffic is not encrypted: whoever is on its network "
         "can read and alter it";
}

bool CutsSaveShort(int signal) { return signal == SIGINT || signal == SIGQUIT; }

}  // namespace peertrain::server
