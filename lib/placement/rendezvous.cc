// In the folder, rank 0 leaves new credentials, unless the user has named some, and a file of
// lines: a title, its host's name, the address for that host, and those that other hosts may try.

#include "placement/rendezvous.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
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
  const bool on_one_host = scheduled.local_workers == scheduled.workers;
  std::string folder = Variable("PEERTRAIN_RENDEZVOUS").value_or("");
  if (folder.empty() && on_one_host) {
    ASSIGN_OR_RETURN(folder, PrivateFolder());
  } else if (folder.empty()) {
    const std::optional<std::string> home = Variable("HOME");
    if (!home) return BadInput("HOME is not set: set PEERTRAIN_RENDEZVOUS to a shared folder");
    folder = *home + "/.peertrain";
  }
  // Whoever can write there can lead the ranks to a coordinator of their own.
  if (struct stat facts{}; stat(folder.c_str(), &facts) == 0 && (facts.st_mode & S_IWOTH) != 0) {
    return BadInput("every user can write to ", absl::Utf8SafeCEscape(folder),
                    ": set PEERTRAIN_RENDEZVOUS to a folder of your own");
  }
  Sha256 hash;
  // torchrun gives all jobs on one host the same name, whichever host that is.
  hash.Add(on_one_host ? scheduled.job + HostName() : scheduled.job);
  const std::string stem =
      absl::StrCat(folder, "/", scheduled.engine, "-", hash.Hex().substr(0, 16));
  return RendezvousFiles{folder, stem + ".address", stem + ".credentials"};
}

absl::Status CannotWrite(const std::string& path) {
  const int error = errno;
  return BadInput("rank 0 on ", HostName(), " cannot write ", absl::Utf8SafeCEscape(path), ": ",
                  std::strerror(error), "; set PEERTRAIN_RENDEZVOUS to a shared folder");
}

absl::Status Announce(const RendezvousFiles& files, const Placement& placement) {
  const std::string draft = files.addresses + ".new";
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
  if (file && rename(draft.c_str(), files.addresses.c_str()) == 0) return absl::OkStatus();
  return CannotWrite(files.addresses);
}

// A worker that a scheduler has started again finds that the job has begun.
absl::Status Knock(Placement& placement, std::chrono::milliseconds timeout) {
  ASSIGN_OR_RETURN(const Description job, Inquire(placement, {}, timeout));
  if (job.epoch > 0 && placement.arrival == Arrival::kFounder) {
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
    return absl::NotFoundError(
        absl::StrCat(absl::Utf8SafeCEscape(files.addresses),
                     " is still missing; if the hosts do not share that folder, set "
                     "PEERTRAIN_RENDEZVOUS to one that they do, or "
                     "set PEERTRAIN_COORDINATOR and PEERTRAIN_CREDENTIALS"));
  }
  const bool same_host = lines[1] == HostName();
  std::string tried;
  for (size_t line = same_host ? 2 : 3; line < (same_host ? 3 : lines.size()); ++line) {
    ASSIGN_OR_RETURN(const Endpoint endpoint, Resolve(lines[line]));
    const int error = TryToConnect(endpoint, 1s);
    Placement candidate = placement;
    candidate.coordinator = endpoint.ToString();
    absl::Status answer =
        error == 0 ? Knock(candidate, 5s) : absl::UnavailableError(std::strerror(error));
    if (answer.ok()) placement = candidate;
    if (answer.ok() || absl::IsInvalidArgument(answer)) return answer;
    absl::StrAppend(&tried, "\n  at ", candidate.coordinator, ": ", answer.message());
  }
  return absl::UnavailableError(
      absl::StrCat(absl::Utf8SafeCEscape(lines[1]), " still does not answer", tried));
}

absl::Status AwaitAnnouncement(const RendezvousFiles& files, Placement& placement,
                               std::chrono::milliseconds timeout) {
  for (const auto end = std::chrono::steady_clock::now() + timeout;;
       std::this_thread::sleep_for(50ms)) {
    absl::Status obstacle = TryAnnounced(files, placement);
    if (obstacle.ok() || absl::IsInvalidArgument(obstacle)) return obstacle;
    if (std::chrono::steady_clock::now() < end) continue;
    return absl::DeadlineExceededError(
        absl::StrCat("after ", Seconds(timeout), " s, ", obstacle.message()));
  }
}

absl::Status ServeThroughFolder(const Scheduled& scheduled, const RendezvousFiles& files,
                                Placement& placement) {
  std::string ip = scheduled.local_workers == scheduled.workers ? "127.0.0.1" : kEveryAddress;
  if (!placement.interface.empty()) {
    ASSIGN_OR_RETURN(ip, AddressOfInterface(placement.interface));
  }
  if (mkdir(files.folder.c_str(), S_IRWXU) != 0 && errno != EEXIST) {
    return CannotWrite(files.folder);
  }
  // Those of a job that was killed; its secret is not this one's.
  unlink(files.addresses.c_str());
  unlink(files.credentials.c_str());
  if (absl::Status started = StartServing(JoinHostAndPort(ip, 0), scheduled.hosts, placement);
      !started.ok()) {
    unlink(files.credentials.c_str());
    return started;
  }
  RemoveAfterServing({files.addresses, files.credentials});
  return Announce(files, placement);
}

absl::Status MeetThroughFolder(const Scheduled& scheduled, Placement& placement,
                               std::chrono::milliseconds timeout) {
  ASSIGN_OR_RETURN(const RendezvousFiles files, FilesFor(scheduled));
  if (placement.credentials.empty()) placement.credentials = files.credentials;
  return placement.rank == 0 ? ServeThroughFolder(scheduled, files, placement)
                             : AwaitAnnouncement(files, placement, timeout);
}

absl::Status MeetAtAddress(const std::vector<std::string>& hosts, Placement& placement,
                           std::chrono::milliseconds timeout) {
  if (placement.rank != 0) return Knock(placement, timeout);
  // A name may not resolve yet, as in a pod that has just started.
  const std::string host = HostOf(placement.coordinator).value_or("");
  const bool exact = IsIpAddress(host) || IsLoopback(placement.coordinator);
  return StartServing(JoinHostAndPort(exact ? host : kEveryAddress, PortOf(placement.coordinator)),
                      hosts, placement);
}

// There is no launcher to say this, and the program knows nothing of it.
void TellHowToWatch(std::string address, const Placement& placement) {
  if (address.empty()) address = placement.coordinator;
  if (HostOf(address) == kEveryAddress) address = JoinHostAndPort(HostName(), PortOf(address));
  std::string text =
      absl::StrCat("peertrain: rank 0 on ", HostName(),
                   " is the coordinator; to see the job: ", "peertrain-launch --status ", address,
                   " --credentials ", absl::Utf8SafeCEscape(placement.credentials),
                   placement.insecure ? " --insecure\n" : "\n");
  if (placement.insecure && !IsLoopback(placement.coordinator)) {
    text += "warning: with PEERTRAIN_INSECURE, the job's traffic is not encrypted\n";
  }
  std::fputs(text.c_str(), stderr);
}

}  // namespace

absl::Status Meet(const std::optional<Scheduled>& scheduled, Placement& placement,
                  std::chrono::milliseconds timeout) {
  const std::string given = placement.coordinator;
  const std::vector<std::string> hosts = scheduled.value_or(Scheduled()).hosts;
  absl::Status met = given.empty() ? MeetThroughFolder(*scheduled, placement, timeout)
                                   : MeetAtAddress(hosts, placement, timeout);
  if (met.ok() && placement.rank == 0) TellHowToWatch(given, placement);
  if (met.ok() || placement.rank == 0 || absl::IsInvalidArgument(met)) return met;
  return {met.code(),
          absl::StrCat("rank ", placement.rank, " on ", HostName(), " has not met rank 0",
                       hosts.empty() ? "" : " on " + hosts.front(), ": ", met.message())};
}

}  // namespace peertrain
