// Conversions for the messages of peer.proto. Their payloads are the frame's business.
#pragma once

#include "absl/status/statusor.h"
#include "peertrain/v1/peer.pb.h"
#include "protocol/message.h"

namespace peertrain {

void EncodeBody(const MessageBody& body, v1::Message& message);

// Internal for an unknown kind of message, or an impossible number.
absl::StatusOr<MessageBody> DecodeBody(const v1::Message& message, Payload payload);

}  // namespace peertrain
