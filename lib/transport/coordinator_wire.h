// Conversions for coordinator.proto, which the link and the coordinator share.
#pragma once

#include "absl/status/status.h"
#include "peertrain/v1/coordinator.pb.h"
#include "protocol/membership.h"

namespace peertrain {

void ToWire(const absl::Status& status, v1::Outcome* wire);
void ToWire(const Bookmark& bookmark, v1::Bookmark* wire);
void ToWire(const Application& application, v1::Join* wire);
// All but the job and the epoch, which the enclosing message has.
void ToWire(const Membership& membership, v1::Welcome* wire);
void ToWire(const Held& held, v1::Held* wire);
void ToWire(const Settlement& settlement, v1::Settlement* wire);
void ToWire(const Inquiry& inquiry, v1::Inquiry* wire);
void ToWire(const Description& description, v1::Description* wire);
void ToWire(const Pulse& pulse, v1::Pulse* wire);

absl::Status FromWire(const v1::Outcome& wire);
Bookmark FromWire(const v1::Bookmark& wire);
Application FromWire(const v1::Join& wire);
Membership FromWire(const v1::Welcome& wire);
Held FromWire(const v1::Held& wire);
Settlement FromWire(const v1::Settlement& wire);
Inquiry FromWire(const v1::Inquiry& wire);
Description FromWire(const v1::Description& wire);
Pulse FromWire(const v1::Pulse& wire);

}  // namespace peertrain
