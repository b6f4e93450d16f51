#include "protocol/device_needs.h"

#include <algorithm>

namespace peertrain {
namespace {

int64_t PusherFloats(const JobLayout& layout, const ShardPlan& plan) {
  int64_t buffer = Padded(plan.model_extent());
  for (const TensorLayout& tensor : plan.tensors()) {
    if (tensor.by_rows) buffer += Padded(tensor.size());
  }
  // The second is for a batch that begins before other owners have summed the one before it.
  return layout.workers > 1 && layout.quorum > layout.workers ? 2 * buffer : buffer;
}

int64_t OwnerFloats(const JobLayout& layout, const Shard& shard, const UpdateRule& rule) {
  // The inbox holds a run of batches of one update, and copies those that are not its own.
  const int held = std::min(layout.credit, layout.quorum);
  const int copies = held - held / layout.workers;
  const int early_sums = layout.quorum > layout.held_to_the_end() ? 1 : 0;
  return Padded(shard.extent * rule.state_width()) + (copies + early_sums) * Padded(shard.extent);
}

}  // namespace

DeviceNeeds NeedsOf(const JobLayout& layout, const ShardPlan& plan, const UpdateRule& rule) {
  int64_t largest_chunk = 0;
  int64_t all_rows = 0;
  int64_t own_rows = 0;
  for (const Chunk& chunk : plan.chunks()) {
    largest_chunk = std::max(largest_chunk, chunk.size);
    const int64_t rows = chunk.cols > 0 ? chunk.size / chunk.cols : 0;
    all_rows += rows;
    if (chunk.owner == layout.rank) own_rows += rows;
  }
  const Shard& shard = plan.shard(layout.rank);
  const int addends = layout.held_to_the_end();
  return {
      .floats = Padded(plan.model_extent()) + PusherFloats(layout, plan) +
                OwnerFloats(layout, shard, rule),
      .pushed_floats = plan.model_extent(),
      .descriptors = std::max(std::ssize(plan.chunks()), std::ssize(shard.chunks) * (1 + addends)),
      .rows = std::max(all_rows, own_rows * addends),
      .message_floats = std::min(plan.model_extent(), plan.limits().largest + largest_chunk)};
}

}  // namespace peertrain
