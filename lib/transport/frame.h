// A peertrain.v1.Frame, and its bytes. Payloads are not copied either way.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "protocol/message.h"
#include "transport/shared_arena.h"

namespace peertrain {

struct Parcel {
  MessageBody body;
  // When the payload lies in the sender's arena, and so not in `body`: where, and how much.
  uint64_t shared_offset = 0;
  uint64_t shared_bytes = 0;
};

struct Frame {
  uint64_t job = 0;
  uint32_t epoch = 0;
  int sender = 0;
  std::optional<ArenaOffer> arena;
  bool reads_your_arena = false;
  std::vector<Parcel> parcels;
};

// The frame up to the payloads of its parcels' bodies, which follow unchanged and in order.
std::string EncodeFrameHead(const Frame& frame);

// The payloads point into `bytes` and share its storage.
absl::StatusOr<Frame> DecodeFrame(Payload bytes);

}  // namespace peertrain
