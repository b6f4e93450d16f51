#pragma once

#include <span>

#include "device/device.h"
#include "optim/update_rule.h"
#include "protocol/buffers.h"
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
  Outbox outbox{layout.job, layout.epoch, layout.rank};
  // What tasks read: the whole model but its sparse tables.
  DeviceFloats values = device.Allocate(plan.model_extent());
  // For the owner's copies of gradients.
  FloatPool pool{device};

  const Shard& own_shard() const { return plan.shard(layout.rank); }
  // A piece's place among the values. It refers to the piece's rows.
  Region ValuesOf(const Piece& piece) const {
    return {values.get() + plan.chunks()[piece.chunk].model_offset, PieceSize(plan, piece),
            piece.rows};
  }
  // Copies from the host.
  void Write(std::span<const float> host, float* to) const {
    const Region region{to, std::ssize(host)};
    device.Import({std::as_bytes(host)}, {&region, 1});
  }
};

}  // namespace peertrain
