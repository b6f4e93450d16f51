#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/status.h"
#include "protocol/context.h"

namespace peertrain {

// What a worker wants of one owner.
struct Order {
  std::vector<Piece> pieces;
  // For pieces that have no place among the model's values: where each goes, in floats.
  std::vector<int64_t> places;
  // As in Pull.
  int64_t pause = 0;
  bool averages = false;
};

// One feed from one owner: the pull that is out, and the answers that have not been used yet. It
// holds at most one whole answer and part of the next.
class Subscription {
 public:
  Subscription(Context& context, Feed feed, int owner)
      : context_(&context), feed_(feed), owner_(owner) {}

  // Forgets all that it holds; what still comes for the old order is dropped. Null wants nothing.
  void Reset(std::shared_ptr<const Order> order, int64_t version = -1);
  // For the order at `version` or later. Requires an order, and !waiting().
  void Ask(int64_t version);
  // An error means that the sender broke the protocol, and changes nothing.
  absl::Status Receive(Values values);

  int owner() const { return owner_; }
  const Order* order() const { return order_.get(); }
  bool waiting() const { return waiting_; }
  // Of the newest whole answer, or -1.
  int64_t version() const { return version_; }
  Encoding encoding() const;

  // The messages of the newest whole answer, and those so far of the one that is arriving. Each is
  // given only once.
  std::vector<Values> TakeWhole() { return std::exchange(whole_, {}); }
  std::vector<Values> TakeArriving() { return std::exchange(arriving_, {}); }

 private:
  Context* context_;
  Feed feed_;
  int owner_;
  std::shared_ptr<const Order> order_;
  int64_t serial_ = 0;
  int64_t asked_version_ = 0;
  bool waiting_ = false;
  // By the order's pieces.
  std::vector<bool> arrived_;
  size_t pieces_due_ = 0;
  int64_t version_ = -1;
  std::vector<Values> arriving_;
  std::vector<Values> whole_;
};

// One for each rank.
std::vector<Subscription> SubscribeToAll(Context& context, Feed feed);

}  // namespace peertrain
