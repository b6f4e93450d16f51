#pragma once

#include "device/device.h"
#include "optim/update_rule.h"
#include "protocol/job_layout.h"
#include "protocol/message.h"
#include "protocol/shard_plan.h"

namespace peertrain {

// What the parts of one Node share.
struct Context {
  const JobLayout layout;
  const ShardPlan plan;
  const UpdateRule rule;
  Device& device;
  Outbox outbox;
  // The whole model. The owner steps its chunks in place and the replica fills in the others.
  DeviceFloats values;

  const Shard& own_shard() const { return plan.shard(layout.rank); }
  // A piece's place among the values. It refers to the piece's rows.
  Region ValuesOf(const Piece& piece) const {
    return {values.get() + plan.chunks()[piece.chunk].model_offset, PieceSize(plan, piece),
            piece.rows};
  }
};

}  // namespace peertrain
