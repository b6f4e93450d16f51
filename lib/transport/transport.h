#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "protocol/membership.h"
#include "protocol/message.h"
#include "transport/access.h"

namespace peertrain {

enum class Urgency {
  kNow,
  // The same peer is sure to be sent an urgent message later, and these may wait for it.
  kMayWait,
};

// Carries messages between the workers of one membership, in any order. Its destructor drops what
// is unsent, and returns only when no handler runs and no payload is read any more.
class Transport {
 public:
  // Called one at a time, from the transport's own threads or within Poll. They may call Send.
  struct Handlers {
    std::function<void(int rank)> connected;
    std::function<void(std::vector<Message>)> received;
    // Nothing more will come from that rank.
    std::function<void(int rank, const absl::Status& cause)> lost;
  };

  virtual ~Transport() = default;

  // Where peers reach this worker.
  virtual std::string address() const = 0;

  // Starts to connect to all peers. Call it once.
  virtual void Connect(const Membership& membership, int rank, Handlers handlers) = 0;

  // Never waits for the peer. Thread-safe. The protocol's credit is what bounds the queue. Messages
  // to a lost peer are dropped.
  virtual void Send(std::vector<Message> messages, Urgency urgency) = 0;

  // Runs the handlers, on this thread, for what peers on this host have left in shared memory. A
  // thread that spins for a message gets it sooner by calling this; all arrive without it too.
  virtual void Poll() {}
};

// Listens on `access.host`, within `access.ports`, and talks only to those who prove the secret.
// With `shared_memory`, messages for peers on this host bypass the socket while there is room; all
// others are sent without a copy.
absl::StatusOr<std::unique_ptr<Transport>> MakeGrpcTransport(bool shared_memory,
                                                             const Access& access);

// For a job of one worker: no socket and no thread.
std::unique_ptr<Transport> MakeSoloTransport();

}  // namespace peertrain
