#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "actor/courier.h"
#include "actor/snapshot_meter.h"
#include "protocol/membership.h"
#include "protocol/participant.h"
#include "protocol/snapshotter.h"
#include "transport/transport.h"

namespace peertrain {

// Runs each epoch's Participant on its Transport, and the Snapshotter on all of them. The computing
// thread and the transport's thread each take them in turn and send what they produced themselves,
// so no message waits for a hand-over, and the optimizer runs on whichever thread completes an
// update.
class Exchange {
 public:
  // Called at most once, from any of the exchange's threads, with no lock held.
  using OnDeviceFailure = std::function<void(const absl::Status&)>;

  Exchange(Vault vault, OnDeviceFailure on_failure)
      : on_device_failure_(std::move(on_failure)), snapshotter_(std::move(vault)) {}
  ~Exchange() { Disconnect(); }

  // An epoch is Start, Adopt, Disconnect and Clear. `device` must last until the last of them.
  void Start(std::unique_ptr<Transport> transport, const Membership& membership, int rank,
             const Device& device);
  void Adopt(std::unique_ptr<Participant> participant);
  // After this nothing changes the participant.
  void Disconnect();
  void Clear();

  // Calls action(participant) and sends what results.
  void Update(Urgency urgency, const std::function<void(Participant&)>& action);
  void UpdateSnapshots(const std::function<void(Snapshotter&)>& action);
  // Cuts a snapshot of the values as they are.
  void Cut(uint32_t serial);
  // What the latest snapshot whose copies are here has cost this worker.
  double snapshot_seconds() const { return snapshot_seconds_; }

  // For a call that sends nothing.
  template <typename Action>
  auto Access(Action action) const {
    const std::lock_guard lock(mutex_);
    return action(*participant_);
  }
  // Only the computing thread changes it.
  bool has_participant() const { return participant_ != nullptr; }

  // What a wait's condition may look at. It is called with the lock held, from any thread.
  struct State {
    // Null before Adopt.
    Participant* participant;
    const Snapshotter& snapshotter;
    const std::vector<bool>& connected;
  };
  using Condition = bool (*)(const State&);
  // Whether done() came true. It waits no longer than `limit`, and not past Wake or any trouble.
  bool Wait(Condition done, std::chrono::milliseconds limit, bool spin_first);
  // Thread-safe.
  void Wake();

  // What ends the job: the device has failed, or the owner has halted.
  absl::Status failure() const;
  // What ends the epoch: a peer that was connected is gone, or has broken the protocol.
  std::optional<std::string> lost_peer() const;
  std::vector<int> unconnected() const;
  // Those of them that will not connect any more, in the order in which that became known.
  std::vector<int> failed_calls() const;

  int64_t payload_bytes_sent() const { return payload_bytes_sent_; }
  int64_t messages_sent() const { return messages_sent_; }

 private:
  using Clock = std::chrono::steady_clock;

  void Receive(std::vector<Message> messages);
  void Lose(int rank, const absl::Status& cause);
  void Flush(std::unique_lock<std::mutex>& lock, Urgency urgency);
  void ReportDeviceFailure();
  void Spin(std::unique_lock<std::mutex>& lock);
  // These two require the lock.
  void CutLocked(uint32_t serial);
  bool WaitIsOver();

  const OnDeviceFailure on_device_failure_;
  const Device* device_ = nullptr;
  std::atomic<bool> device_failure_reported_ = false;
  std::unique_ptr<Transport> transport_;
  // Only on a GPU with peers.
  std::unique_ptr<Courier> courier_;

  // Raised when a message ends a wait, for the thread that spins without the lock.
  std::atomic<bool> wait_over_ = false;
  std::atomic<bool> woken_ = false;
  std::atomic<int64_t> payload_bytes_sent_ = 0;
  std::atomic<int64_t> messages_sent_ = 0;
  std::atomic<double> snapshot_seconds_ = 0;

  // Guards what follows.
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::unique_ptr<Participant> participant_;
  Snapshotter snapshotter_;
  // Until the copies are here.
  std::optional<SnapshotMeter> meter_;
  // Of the wait in progress, if any.
  Condition awaited_ = nullptr;
  std::vector<bool> connected_;
  std::vector<int> failed_calls_;
  std::optional<std::string> lost_peer_;
  bool disconnecting_ = true;
};

}  // namespace peertrain
