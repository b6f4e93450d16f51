#pragma once

#include "device/device.h"
#include "protocol/participant.h"

namespace peertrain {

// The most that a Participant asks of a GPU, whatever rows its batches name and however messages
// arrive. It leaves out the named rows of sparse tables, whose number has no useful bound.
DeviceNeeds NeedsOf(const ParticipantSpec& spec);

}  // namespace peertrain
