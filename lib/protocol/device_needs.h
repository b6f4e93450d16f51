#pragma once

#include "device/device.h"
#include "optim/update_rule.h"
#include "protocol/job_layout.h"
#include "protocol/shard_plan.h"

namespace peertrain {

// The most that a Node asks of a GPU, whatever rows its batches name and however messages arrive.
DeviceNeeds NeedsOf(const JobLayout& layout, const ShardPlan& plan, const UpdateRule& rule);

}  // namespace peertrain
