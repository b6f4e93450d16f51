#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <string>

#include "absl/status/status.h"
#include "actor/courier.h"
#include "protocol/membership.h"
#include "protocol/participant.h"
#include "transport/transport.h"

namespace peertrain {

// Runs a Participant on a Transport. The computing thread and the transport's thread each take it
// in turn and send what it produced themselves, so no message waits for a hand-over, and the
// optimizer runs on whichever thread completes an update.
class Exchange {
 public:
  // Called at most once, from any of the exchange's threads, with no lock held.
  using OnDeviceFailure = std::function<void(const absl::Status&)>;

  // `device` is the participant's. Fail may be called before Start.
  Exchange(const Device& device, std::chrono::milliseconds timeout, OnDeviceFailure on_failure)
      : device_(device), timeout_(timeout), on_device_failure_(std::move(on_failure)) {}
  ~Exchange() { Disconnect(); }

  // Returns when all peers are connected.
  absl::Status Start(std::unique_ptr<Participant> participant, std::unique_ptr<Transport> transport,
                     const Membership& membership, std::chrono::milliseconds timeout);

  // Calls action(participant) and sends what results.
  void Update(Urgency urgency, const std::function<void(Participant&)>& action);

  // For a call that sends nothing.
  template <typename Action>
  auto Access(Action action) const {
    const std::lock_guard lock(mutex_);
    return action(*participant_);
  }

  // Waits until done(participant), which a message must bring about, or until the job has failed.
  // awaited(participant) says in words what a wait that timed out was for.
  using Condition = bool (*)(Participant&);
  absl::Status Await(Condition done, std::string (*awaited)(Participant&));

  // Waits until the prepared task can begin, and begins it.
  absl::Status BeginWhenReady();

  int64_t payload_bytes_sent() const { return payload_bytes_sent_; }

  // Makes every wait fail; the first cause is kept. Thread-safe.
  void Fail(const absl::Status& cause);

  // After this nothing changes the participant.
  void Disconnect();

 private:
  void Receive(std::vector<Message> messages);
  void Lose(int rank, const absl::Status& cause);
  void Flush(std::unique_lock<std::mutex>& lock, Urgency urgency);
  void Send(Transport& transport, std::vector<Message> messages, Urgency urgency);
  void ReportDeviceFailure();
  void Spin(std::unique_lock<std::mutex>& lock);
  absl::Status Wait(std::unique_lock<std::mutex>& lock, std::chrono::milliseconds timeout,
                    const std::function<bool()>& done, const std::function<std::string()>& awaited);

  const Device& device_;
  const std::chrono::milliseconds timeout_;
  const OnDeviceFailure on_device_failure_;
  std::atomic<bool> device_failure_reported_ = false;
  std::unique_ptr<Transport> transport_;
  // Only on a GPU with peers.
  std::unique_ptr<Courier> courier_;

  // Raised when a message ends a wait, for the thread that spins without the lock.
  std::atomic<bool> wait_over_ = false;
  std::atomic<int64_t> payload_bytes_sent_ = 0;

  // Guards what follows.
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::unique_ptr<Participant> participant_;
  // Of the wait in progress, if any.
  Condition awaited_ = nullptr;
  std::vector<bool> connected_;
  absl::Status failure_;
  absl::Status lost_peer_;
  bool disconnecting_ = false;
};

}  // namespace peertrain
