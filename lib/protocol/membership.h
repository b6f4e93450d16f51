// What workers and the coordinator tell each other. coordinator.proto specifies it.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "peertrain/recovery.h"
#include "protocol/pulse.h"
#include "protocol/snapshot.h"

namespace peertrain {

struct Member {
  // In an Application, the one that it was started with.
  int rank = 0;
  // host:port of its Peer service.
  std::string address;
  std::string host;
  std::string device;
  int threads = 1;
  // Random, and the same for as long as its Worker lives.
  uint64_t process = 0;
};

// One part of one snapshot.
struct Holding {
  uint64_t snapshot = 0;
  int part = 0;

  auto operator<=>(const Holding&) const = default;
};

// What a worker knows of the last membership that it was in. A restarted coordinator goes by it.
struct Past {
  uint64_t job = 0;
  uint32_t epoch = 0;
  int workers = 0;
  // Rank 0's host.
  std::string home;
  // The last that it heard of.
  std::optional<Manifest> manifest;
  std::vector<Holding> holdings;
  // Member::process of the peers that it could not connect to.
  std::vector<uint64_t> unreachable;
  // Why that membership ended for it.
  std::string cause;
};

// What a worker tells the coordinator when it arrives, and again after each membership.
struct Application {
  Member member;
  Arrival arrival = Arrival::kFounder;
  // How many it was started among.
  int workers = 1;
  // Its facts are what all workers must agree on, by a name that a person can read.
  Heritage heritage;
  // Those in which this worker may differ all the same.
  std::set<std::string> inexact_facts;
  // An absolute path, or empty.
  std::string checkpoint_folder;
  std::optional<Past> past;
  // A digest of its executable, or empty if that is not to be compared.
  std::string program;
};

// Who is in the job, and where they begin. Only the coordinator issues one.
struct Membership {
  uint64_t job = 0;
  uint32_t epoch = 0;
  // By rank.
  std::vector<Member> members;
  // Plus a serial, this is the id of one of the epoch's snapshots.
  uint64_t snapshots = 0;
  // The snapshot to go on from, and a rank that holds each of its parts. Without one, rank 0 looks
  // for a checkpoint.
  std::optional<Manifest> origin;
  std::vector<int> holders;
  // No membership has got under way yet, so any checkpoint is an earlier job's.
  bool first = true;
  // What ended the membership before it.
  std::string cause;
  // For this long, a worker names each batch to the coordinator before it computes it.
  std::chrono::milliseconds careful{0};
  // Whether pulses carry spans.
  bool traced = false;
};

// A worker has cut a snapshot, and has its copies of others' parts; or it has failed to.
struct Held {
  uint32_t serial = 0;
  absl::Status status;
  // With its own state alone.
  Bookmark bookmark;
  // What that took.
  double seconds = 0;
};

// The coordinator's word on a snapshot.
struct Settlement {
  uint32_t serial = 0;
  // The snapshot, or why it is given up.
  std::optional<Manifest> manifest;
  std::string failure;
  // The most that it took on any worker.
  double seconds = 0;
  // The job stops here, once rank 0 has written it as a checkpoint.
  bool last = false;
};

struct MemberStatus {
  Member member;
  Pulse pulse;
  // The age of that pulse.
  double silent_seconds = 0;
};

// A job as an outsider with its secret may see it.
struct Description {
  // Whether it has started, and has not ended.
  bool running = false;
  std::optional<Heritage> heritage;
  // What its launcher runs, and where. Empty without one.
  std::vector<std::string> command;
  std::string folder;
  std::chrono::milliseconds heartbeat = kDefaultHeartbeat;
  // Whether it has ended well.
  bool done = false;
  // Those that the latest epoch's extra workers were started with, and its other workers.
  std::set<int> extra_ranks;
  std::set<int> ranks;
  // For an Inquiry that asks for them, by rank; before the job has started, those who have come.
  std::vector<MemberStatus> members;
  int founders = 0;
  uint32_t epoch = 0;
};

struct Inquiry {
  // Rank 0 of a job that resumes tells what its checkpoint holds, which may be nothing.
  bool tells = false;
  std::optional<Heritage> heritage;
  // The answer waits until the job has started or, for a founder, until rank 0 has told.
  std::optional<Arrival> waits_as;
  // The answer waits until the job is done; any other end is an error.
  bool waits_for_end = false;
  bool wants_members = false;
};

// How a job ends that was told to stop.
absl::Status StoppedWithCheckpoint(int64_t batches);
absl::Status StoppedWithoutFolder();
absl::Status StoppedUnsaved(absl::string_view cause);

// "1 worker", "2 workers"
std::string CountWorkers(int64_t count);

}  // namespace peertrain
