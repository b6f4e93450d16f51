#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "protocol/context.h"
#include "protocol/shard_state.h"

namespace peertrain {

// Holds the pulls that an owner is sent, and answers each once its version or pause is reached.
class Publisher {
 public:
  Publisher(Context& context, const ShardState& shard)
      : context_(context), shard_(shard), askers_(context.layout.workers) {}

  // An error means that the sender broke the protocol.
  absl::Status Receive(int from, Pull pull);
  // The owner has come this far.
  void Reach(int64_t version, int64_t pause);

 private:
  struct Latest {
    Pull pull;
    bool waiting = false;
  };

  void AnswerIfDue(int to, Latest& latest);

  Context& context_;
  const ShardState& shard_;
  // By rank and feed.
  std::vector<std::array<Latest, kFeeds>> askers_;
  int64_t version_ = 0;
  int64_t pause_ = 0;
};

}  // namespace peertrain
