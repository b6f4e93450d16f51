// The options that peertrain-launch and peertrain-server share.
#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "absl/status/statusor.h"

namespace peertrain::server {

// As they were typed.
struct JobFlags {
  std::optional<std::string> min_workers;
  std::optional<std::string> heartbeat;
  std::optional<std::string> listen;
  std::optional<std::string> credentials;
  bool insecure = false;
};

struct JobSettings {
  int min_workers = 1;
  // Unset when nobody chose it.
  std::optional<std::chrono::milliseconds> heartbeat;
  // host:port
  std::string listen = "127.0.0.1:0";
  // An absolute path, or empty.
  std::string credentials;
  bool insecure = false;
};

// What a flag leaves open is taken from the variable that workers read for it.
absl::StatusOr<JobSettings> ReadJobFlags(const JobFlags& flags, int workers);

absl::StatusOr<int> ReadCount(const char* name, const std::string& text, int least, int most);

// Unset for an empty one too, as in the shell.
std::optional<std::string> Variable(const char* name);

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
