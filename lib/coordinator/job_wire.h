// Between a Job and coordinator.proto's messages.
#pragma once

#include "coordinator/job.h"
#include "peertrain/v1/coordinator.pb.h"

namespace peertrain::server {

void Deliver(const v1::WorkerMessage& message, CallId call, Job& job);
v1::CoordinatorMessage Encode(uint64_t job, const Reply& reply);

}  // namespace peertrain::server
