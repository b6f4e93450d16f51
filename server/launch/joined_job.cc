#include "launch/joined_job.h"

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>

#include "base/status.h"
#include "transport/coordinator_link.h"
#include "transport/host_network.h"

namespace peertrain::server {
namespace {

using namespace std::chrono_literals;

// As long as workers try by default.
constexpr auto kToReach = 60s;
constexpr auto kAtFirstSight = 1s;
constexpr auto kToShakeHands = 5s;
constexpr auto kForEver = 24h * 365;
// Workers are told of the job's end when we are, but one might exit before our thread has run.
constexpr auto kToCatchUp = 250ms;

// Between hosts, wrong credentials fail in TLS, which gRPC takes for a server that is not up yet.
absl::StatusOr<Description> AskFirst(const Placement& placement) {
  const std::chrono::milliseconds patience = placement.join_timeout.value_or(kToReach);
  ASSIGN_OR_RETURN(const Endpoint endpoint, Resolve(placement.coordinator));
  if (endpoint.loopback()) return Inquire(placement, {}, patience);
  absl::StatusOr<Description> answer = Inquire(placement, {}, kAtFirstSight);
  if (!absl::IsUnavailable(answer.status())) return answer;
  if (TryToConnect(endpoint, 1s) != 0) return Inquire(placement, {}, patience);
  answer = Inquire(placement, {}, kToShakeHands);
  if (!absl::IsUnavailable(answer.status())) return answer;
  return BadInput("the coordinator at ", placement.coordinator,
                  " takes connections, but no call from here: give --credentials a copy of the "
                  "job's file, and --insecure to both launchers or to neither");
}

// A coordinator that is lost may be restarted, so we ask again for as long as one can be reached.
absl::StatusOr<Description> AskPatiently(const Placement& placement, const Inquiry& inquiry,
                                         std::chrono::milliseconds timeout) {
  while (true) {
    absl::StatusOr<Description> answer = Inquire(placement, inquiry, timeout);
    if (!absl::IsUnavailable(answer.status())) return answer;
    RETURN_IF_ERROR(Inquire(placement, {}, kToReach).status());
  }
}

}  // namespace

struct JoinedJob::Follower {
  absl::StatusOr<Description> Follow(const Placement& placement) {
    absl::StatusOr<Description> answer = AskFirst(placement);
    if (!answer.ok() || answer->done) return answer;
    if (founds) {
      const std::lock_guard lock(mutex);
      description = *answer;
    }
    if (!answer->running) {
      // Founders have a timeout of their own.
      answer = AskPatiently(placement, {.waits_as = Arrival::kExtra},
                            founds ? kForEver : std::chrono::seconds(kToReach));
      if (!answer.ok()) return answer;
    }
    {
      const std::lock_guard lock(mutex);
      description = *std::move(answer);
      standing.state = JobState::kRunning;
    }
    return AskPatiently(placement, {.waits_for_end = true}, kForEver);
  }

  void End(const absl::StatusOr<Description>& last) {
    const std::lock_guard lock(mutex);
    standing.outcome = last.status();
    standing.epoch = 1;
    if (last.ok()) {
      standing.state = JobState::kDone;
      // Another launcher's worker may have the same rank, which only costs a wait.
      standing.last_members = founds ? last->ranks : last->extra_ranks;
    } else if (absl::IsCancelled(last.status())) {
      standing.state = JobState::kStopped;
    } else {
      standing.state = JobState::kFailed;
      standing.failure = Failure{.kind = Failure::Kind::kHopeless, .status = last.status()};
    }
    ended.notify_all();
  }

  bool founds = false;
  std::mutex mutex;  // Guards what follows.
  std::condition_variable ended;
  std::optional<Description> description;
  Standing standing;
};

JoinedJob::JoinedJob(const Placement& placement) : follower_(std::make_shared<Follower>()) {
  follower_->founds = placement.arrival == Arrival::kFounder;
  std::thread([follower = follower_, placement] {
    follower->End(follower->Follow(placement));
  }).detach();
}

std::optional<Description> JoinedJob::description() const {
  const std::lock_guard lock(follower_->mutex);
  return follower_->description;
}

Standing JoinedJob::standing() const {
  const std::lock_guard lock(follower_->mutex);
  return follower_->standing;
}

Standing JoinedJob::CaughtUp() const {
  std::unique_lock lock(follower_->mutex);
  follower_->ended.wait_for(lock, kToCatchUp, [&] { return follower_->standing.epoch > 0; });
  return follower_->standing;
}

}  // namespace peertrain::server
