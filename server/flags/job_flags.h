// The options that peertrain-launch and peertrain-server share.
#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "coordinator/coordinator_server.h"
#include "placement/variables.h"

namespace peertrain::server {

// As they were typed.
struct JobFlags {
  std::optional<std::string> min_workers;
  std::optional<std::string> heartbeat;
  std::optional<std::string> listen;
  std::optional<std::string> credentials;
  std::optional<std::string> interface;
  std::optional<std::string> port_range;
  std::optional<std::string> stall_warning;
  std::optional<std::string> trace;
  std::optional<std::string> metrics;
  bool insecure = false;
};

struct JobSettings {
  int min_workers = 1;
  // Unset when nobody chose it.
  std::optional<std::chrono::milliseconds> heartbeat;
  // host:port. Empty when nobody chose it.
  std::string listen;
  // An absolute path, or empty.
  std::string credentials;
  bool insecure = false;
  // As in Placement.
  std::string interface;
  PortRange ports;
  std::optional<std::chrono::milliseconds> stall_warning;
  // These two are empty for none: an absolute path, and a host:port.
  std::string trace_file;
  std::string metrics;
};

// What a flag leaves open is taken from the variable that workers read for it.
absl::StatusOr<JobSettings> ReadJobFlags(const JobFlags& flags, int workers);

absl::StatusOr<int> ReadCount(const char* name, const std::string& text, int least, int most);

// Adds ":0" to a host that has no port. An IPv6 address alone needs no brackets.
std::string WithPort(const std::string& address);

// Unless the settings say where, it listens on `ip`, or on their interface.
absl::StatusOr<CoordinatorServer::Options> CoordinatorOptions(const JobSettings& settings,
                                                              int workers,
                                                              const std::string& ip = "127.0.0.1");

// The line to print when encryption is turned off for the coordinator at this address.
std::string InsecureWarning(const std::string& address);

// How long a job that is told to stop may take to save.
inline constexpr std::chrono::minutes kLongestSave{10};
inline constexpr char kSavingNote[] =
    "saving a checkpoint before the job stops; a second Ctrl-C ends it at once";

// Whether this signal, after one that began a save, gives the save up. A closing terminal and
// `timeout` send theirs twice, and whoever sends SIGTERM has SIGKILL for that.
bool CutsSaveShort(int signal);

}  // namespace peertrain::server
