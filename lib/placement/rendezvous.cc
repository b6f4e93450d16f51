// Rank 0 leaves two files: the credentials, and one with its host's name and then, a line each, the
// address for that host and those that other hosts may try.

#include "placement/rendezvous.h"

#include <sys/stat.h>

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <thread>

#include "absl/strings/escaping.h"
#include "actor/sha256.h"
#include "base/status.h"
#include "placement/serving.h"
#include "placement/variables.h"
#include "transport/awake_timer.h"
#include "transport/coordinator_link.h"
#include "transport/endpoint.h"
#include "transport/host_network.h"

namespace peertrain {
namespace {

using namespace std::chrono_literals;

constexpr char kRendezvousTitle[] = "peertrain-rendezvous 1";

struct RendezvousFiles {
  std::string folder;
  std::string addresses;
  std::string credentials;
};

absl::StatusOr<RendezvousFiles> FilesFor(const Scheduled& scheduled) {
  std::string folder = Variable("PEERTRAIN_RENDEZVOUS").value_or("");
  if (folder.empty() && scheduled.local_workers == scheduled.workers) {
    ASSIGN_OR_RETURN(folder, PrivateFolder());
  } else if (folder.empty()) {
    const std::optional<std::string> home = Variable("HOME");
    if (!home) return BadInput("HOME is not set: set PEERTRAIN_RENDEZVOUS to a shared folder");
    folder = *home + "/.peertrain";
  }
  Sha256 hash;
  hash.Add(scheduled.job);
  const std::string stem =
      absl::StrCat(folder, "/", scheduled.engine, "-", hash.Hex().substr(0, 16));
  return RendezvousFiles{folder, stem + ".address", stem + ".credentials"};
}

absl::Status Announce(const RendezvousFiles& files, const Placement& placement) {
  const auto failure = [&] {
    return BadInput("cannot write ", absl::Utf8SafeCEscape(files.addresses), ": ",
                    std::strerror(errno), "; set PEERTRAIN_RENDEZVOUS to a shared folder");
  };
  if (mkdir(files.folder.c_str(), S_IRWXU) != 0 && errno != EEXIST) return failure();
  const std::string draft = files.addresses + ".new";
  RemoveAfterServing({files.addresses, files.credentials, draft});
  ASSIGN_OR_RETURN(const auto credentials, LoadCredentials(placement.credentials));
  RETURN_IF_ERROR(SaveCredentials(*credentials, files.credentials));

  const std::string& own = placement.coordinator;
  std::ofstream file(draft);
  file << kRendezvousTitle << "\n" << HostName() << "\n" << own << "\n";
  if (HostOf(own) == kEveryAddress) {
    for (const std::string& ip : OutwardAddresses())
      file << JoinHostAndPort(ip, PortOf(own)) << "\n";
  } else {
    file << own << "\n";
  }
  file.close();
  return file && rename(draft.c_str(), files.addresses.c_str()) == 0 ? absl::OkStatus() : failure();
}

// A worker that a scheduler has started again finds the job running.
absl::Status Knock(Placement& placement, std::chrono::milliseconds timeout) {
  ASSIGN_OR_RETURN(const Description job, Inquire(placement, {}, timeout));
  if (job.running && placement.arrival == Arrival::kFounder) {
    placement.arrival = Arrival::kReplacement;
  }
  return absl::OkStatus();
}

// The files may be those of an earlier job that was killed, so no failure is final.
absl::Status TryAnnounced(const RendezvousFiles& files, Placement& placement) {
  // Listing the folder makes NFS forget that the file was missing.
  std::error_code ignored;
  const std::filesystem::directory_iterator listing(files.folder, ignored);
  std::ifstream file(files.addresses);
  std::vector<std::string> lines;
  for (std::string line; std::getline(file, line);) lines.push_back(line);
  if (lines.size() < 3 || lines[0] != kRendezvousTitle) {
    return absl::NotFoundError(absl::StrCat(
        "rank 0 has not written ", absl::Utf8SafeCEscape(files.addresses),
        "; if the hosts do not share that folder, set PEERTRAIN_RENDEZVOUS to one that they do, or "
        "set PEERTRAIN_COORDINATOR and PEERTRAIN_CREDENTIALS"));
  }
  const bool same_host = lines[1] == HostName();
  std::string tried;
  for (size_t line = same_host ? 2 : 3; line < (same_host ? 3 : lines.size()); ++line) {
    ASSIGN_OR_RETURN(const Endpoint endpoint, Resolve(lines[line]));
    const int error = TryToConnect(endpoint, 1s);
    Placement candidate = placement;
    candidate.coordinator = endpoint.ToString();
    candidate.credentials = files.credentials;
    const absl::Status answer =
        error == 0 ? Knock(candidate, 5s) : absl::UnavailableError(std::strerror(error));
    if (answer.ok()) placement = candidate;
    if (answer.ok() || absl::IsInvalidArgument(answer)) return answer;
    absl::StrAppend(&tried, "\n  at ", candidate.coordinator, ": ", answer.message());
  }
  return absl::UnavailableError(
      absl::StrCat("rank 0 on ", absl::Utf8SafeCEscape(lines[1]), " does not answer", tried));
}

}  // namespace

absl::Status MeetAtAddress(Placement& placement, std::chrono::milliseconds timeout) {
  if (placement.rank != 0) return Knock(placement, timeout);
  // A name may not resolve yet, as in a pod that has just started.
  const std::string host = HostOf(placement.coordinator).value_or("");
  const bool exact = IsIpAddress(host) || IsLoopback(placement.coordinator);
  return StartServing(JoinHostAndPort(exact ? host : kEveryAddress, PortOf(placement.coordinator)),
                      placement);
}

absl::Status MeetThroughFolder(const Scheduled& scheduled, Placement& placement,
                               std::chrono::milliseconds timeout) {
  ASSIGN_OR_RETURN(const RendezvousFiles files, FilesFor(scheduled));
  if (placement.rank == 0) {
    std::string ip = scheduled.local_workers == scheduled.workers ? "127.0.0.1" : kEveryAddress;
    if (!placement.interface.empty()) {
      ASSIGN_OR_RETURN(ip, AddressOfInterface(placement.interface));
    }
    RETURN_IF_ERROR(StartServing(JoinHostAndPort(ip, 0), placement));
    return Announce(files, placement);
  }
  for (const auto end = std::chrono::steady_clock::now() + timeout;;
       std::this_thread::sleep_for(50ms)) {
    absl::Status obstacle = TryAnnounced(files, placement);
    if (obstacle.ok() || absl::IsInvalidArgument(obstacle)) return obstacle;
    if (std::chrono::steady_clock::now() < end) continue;
    return absl::DeadlineExceededError(absl::StrCat("rank ", placement.rank, " on ", HostName(),
                                                    " found no coordinator within ",
                                                    Seconds(timeout), " s: ", obstacle.message()));
  }
}

}  // namespace peertrain
