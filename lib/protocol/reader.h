#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "protocol/context.h"
#include "protocol/subscription.h"

namespace peertrain {

// Fetches into host memory, during a pause, what the replica lacks: sparse tables and averages.
class Reader {
 public:
  explicit Reader(Context& context)
      : context_(context), owners_(SubscribeToAll(context, Feed::kRead)) {}

  void Start(std::vector<Piece> pieces, int64_t pause, bool averages);
  absl::Status Receive(int from, Values values) { return owners_[from].Receive(std::move(values)); }
  std::optional<int> AwaitedOwner() const;
  // The pieces side by side, which are of no use if the device has failed. Requires no
  // AwaitedOwner().
  std::vector<float> Finish();

 private:
  Context& context_;
  // By rank.
  std::vector<Subscription> owners_;
  int64_t floats_ = 0;
};

}  // namespace peertrain
