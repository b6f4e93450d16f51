#pragma once

#include <functional>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "protocol/membership.h"
#include "protocol/message.h"

namespace peertrain {

// Carries messages between the workers of one membership. Its destructor drops what is unsent, and
// returns only when no handler runs and no payload is read any more.
class Transport {
 public:
  // Called from the transport's own thread, one at a time. They may call Send.
  struct Handlers {
    std::function<void(int rank)> connected;
    std::function<void(Message)> received;
    // Nothing more will come from that rank.
    std::function<void(int rank, const absl::Status& cause)> lost;
  };

  virtual ~Transport() = default;

  // Where peers reach this worker.
  virtual std::string address() const = 0;

  // Starts to connect to all peers. Call it once.
  virtual void Connect(const Membership& membership, int rank, Handlers handlers) = 0;

  // Never blocks, and does not copy the payload. Thread-safe. The protocol's credit is what bounds
  // the queue. Messages to a lost peer are dropped.
  virtual void Send(const Message& message) = 0;
};

// Listens on a free port of the loopback interface.
absl::StatusOr<std::unique_ptr<Transport>> MakeGrpcTransport();

// For a job of one worker: no socket and no thread.
std::unique_ptr<Transport> MakeSoloTransport();

}  // namespace peertrain
