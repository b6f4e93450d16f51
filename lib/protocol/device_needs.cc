#include "protocol/device_needs.h"

#include <algorithm>

namespace peertrain {
namespace {

int64_t PusherFloats(const JobLayout& layout, const ShardPlan& plan) {
  int64_t buffer = Padded(plan.model_extent());
  for (const TensorLayout& tensor : plan.tensors()) {
    if (tensor.by_rows && !tensor.sparse && !tensor.frozen) buffer += Padded(tensor.size());
  }
  if (layout.workers == 1) return buffer;
  // More than one are for a batch that begins before other owners have summed the one before it.
  const bool runs_ahead = layout.quorum > layout.workers || layout.steps_early();
  const int64_t residuals = layout.wire == Wire::kInt8 ? Padded(plan.model_extent()) : 0;
  return (runs_ahead ? layout.most_gradient_buffers() : 1) * buffer + residuals;
}

int64_t OwnerFloats(const NodeSpec& spec) {
  const auto& [layout, plan, rule] = spec;
  // The inbox holds a run of batches, and copies those that are not its own. In kSync they are of
  // one update.
  const int held = layout.steps_early() ? layout.credit : std::min(layout.credit, layout.quorum);
  const int copies = held - held / layout.workers;
  bool sums = layout.mode == Mode::kAsync || layout.quorum > layout.held_to_the_end();
  for (int group = 0; group < rule.groups(); ++group) sums = sums || rule.is_custom(group);
  const ShardMemory memory(layout, plan, rule);
  return Padded(memory.values) + Padded(memory.state) + Padded(memory.averages) +
         (copies + (sums ? 1 : 0)) * Padded(plan.shard(layout.rank).extent);
}

DeviceNeeds NeedsOf(const NodeSpec& spec) {
  const auto& [layout, plan, rule] = spec;
  int64_t largest_chunk = 0;
  int64_t all_rows = 0;
  int64_t own_rows = 0;
  for (const Chunk& chunk : plan.chunks()) {
    if (chunk.sparse) continue;
    largest_chunk = std::max(largest_chunk, chunk.size);
    const int64_t rows = chunk.cols > 0 ? chunk.size / chunk.cols : 0;
    all_rows += rows;
    if (chunk.owner == layout.rank) own_rows += rows;
  }
  const Shard& shard = plan.shard(layout.rank);
  const int addends = layout.held_to_the_end();
  return {
      .floats = Padded(plan.model_extent()) + PusherFloats(layout, plan) + OwnerFloats(spec),
      .pushed_floats = plan.model_extent(),
      .descriptors = std::max(std::ssize(plan.chunks()), std::ssize(shard.chunks) * (1 + addends)),
      .rows = std::max(all_rows, own_rows * addends),
      .message_floats = std::min(plan.model_extent(), plan.limits().largest + largest_chunk)};
}

}  // namespace

DeviceNeeds NeedsOf(const ParticipantSpec& spec) {
  DeviceNeeds needs = NeedsOf(spec.shared);
  if (!spec.inner) return needs;
  // The two take turns with all but their floats.
  const DeviceNeeds inner = NeedsOf(*spec.inner);
  needs.floats += inner.floats;
  needs.descriptors = std::max(needs.descriptors, inner.descriptors);
  needs.rows = std::max(needs.rows, inner.rows);
  return needs;
}

}  // namespace peertrain
