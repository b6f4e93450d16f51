// Turns messages into the bytes of a peertrain.v1.Frame and back, without copying payloads.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "protocol/message.h"

namespace peertrain {

// The frame up to its payload's bytes, which follow unchanged.
std::string EncodeFrameHead(const Message& message);

// The message's payload points into `frame` and shares its storage. Message::to is left at 0.
absl::StatusOr<Message> DecodeFrame(Payload frame);

}  // namespace peertrain
