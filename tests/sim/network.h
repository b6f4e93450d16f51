#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <queue>
#include <vector>

#include "absl/status/statusor.h"
#include "sim/scenario.h"

namespace peertrain::test {

struct Traffic {
  int64_t messages = 0;
  int64_t credits = 0;
  int64_t duplicates = 0;
};

// A message's arrival at a worker or, without one, that worker's turn to take a step.
struct Event {
  int rank = 0;
  std::optional<Message> message;
};

// Delays and reorders every message and every step. Speeds differ by up to a hundredfold, between
// workers and between their links, and now and then something takes a hundred times longer still.
class Network {
 public:
  explicit Network(const Scenario& scenario);

  void Send(Message message);
  void GiveTurn(int rank);

  bool idle() const { return queue_.empty(); }
  // Fails if a payload's memory has changed since it was sent.
  absl::StatusOr<Event> Next();

  const Traffic& traffic() const { return traffic_; }

 private:
  using Bytes = std::vector<std::byte>;
  struct Pending {
    Event event;
    // Its payload when it was sent.
    std::shared_ptr<const Bytes> bytes;
  };
  struct Paces {
    double steps = 1;
    double inbound = 1;
    double outbound = 1;
  };

  void Schedule(double pace, Pending pending);

  const Scenario& scenario_;
  Dice dice_;
  std::vector<Paces> paces_;
  double now_ = 0;
  // When, and which of `pending_`.
  using Entry = std::pair<double, size_t>;
  std::priority_queue<Entry, std::vector<Entry>, std::greater<>> queue_;
  std::vector<Pending> pending_;
  std::vector<size_t> vacant_;
  Traffic traffic_;
};

}  // namespace peertrain::test
