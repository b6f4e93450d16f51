#include "flags/job_flags.h"

#include <cmath>
#include <csignal>
#include <cstdlib>
#include <filesystem>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "base/status.h"
#include "transport/access.h"

namespace peertrain::server {
namespace {

absl::StatusOr<std::chrono::milliseconds> ReadHeartbeat(const char* name, const std::string& text) {
  constexpr double kLeastSeconds = 0.1, kMostSeconds = 86'400;
  double seconds = 0;
  if (absl::SimpleAtod(text, &seconds) && seconds >= kLeastSeconds && seconds <= kMostSeconds) {
    return std::chrono::milliseconds(std::llround(seconds * 1000));
  }
  return BadInput(name, " is \"", absl::Utf8SafeCEscape(text), "\": give a number of seconds from ",
                  kLeastSeconds, " to ", kMostSeconds);
}

// Absolute, because workers may run in another folder.
absl::StatusOr<std::string> ReadCredentialsPath(const std::string& text) {
  if (text.empty()) return BadInput("--credentials is empty: name a file");
  std::error_code error;
  const std::filesystem::path path = std::filesystem::absolute(text, error);
  if (!error) return path.string();
  return BadInput("cannot find ", absl::Utf8SafeCEscape(text), ": ", error.message());
}

}  // namespace

absl::StatusOr<JobSettings> ReadJobFlags(const JobFlags& flags, int workers) {
  JobSettings settings;
  if (flags.min_workers) {
    ASSIGN_OR_RETURN(settings.min_workers,
                     ReadCount("--min-workers", *flags.min_workers, 1, workers));
  }
  if (flags.heartbeat) {
    ASSIGN_OR_RETURN(settings.heartbeat, ReadHeartbeat("--heartbeat", *flags.heartbeat));
  } else if (const auto inherited = Variable("PEERTRAIN_HEARTBEAT")) {
    ASSIGN_OR_RETURN(settings.heartbeat, ReadHeartbeat("PEERTRAIN_HEARTBEAT", *inherited));
  }
  if (flags.listen) {
    settings.listen = *flags.listen + (absl::StrContains(*flags.listen, ':') ? "" : ":0");
  }
  if (const auto path = flags.credentials ? flags.credentials : Variable("PEERTRAIN_CREDENTIALS")) {
    ASSIGN_OR_RETURN(settings.credentials, ReadCredentialsPath(*path));
  }
  ASSIGN_OR_RETURN(
      const int insecure,
      ReadCount("PEERTRAIN_INSECURE", Variable("PEERTRAIN_INSECURE").value_or("0"), 0, 1));
  settings.insecure = flags.insecure || insecure == 1;
  return settings;
}

absl::StatusOr<int> ReadCount(const char* name, const std::string& text, int least, int most) {
  int count = 0;
  if (absl::SimpleAtoi(text, &count) && count >= least && count <= most) return count;
  return BadInput(name, " is \"", absl::Utf8SafeCEscape(text), "\": give a whole number from ",
                  least, " to ", most);
}

std::optional<std::string> Variable(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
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
