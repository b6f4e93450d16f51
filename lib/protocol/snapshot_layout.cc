#include "protocol/snapshot_layout.h"

#include <algorithm>
#include <utility>

namespace peertrain {

int ArraysOf(const ShardPlan& plan, const UpdateRule& rule, int tensor) {
  const TensorLayout& layout = plan.tensors()[tensor];
  if (layout.frozen) return 1;
  const bool averaged = rule.average_decay() && !layout.sparse;
  return 1 + rule.state_width(rule.GroupOf(tensor)) + (averaged ? 1 : 0);
}

SnapshotLayout::SnapshotLayout(const ShardPlan& plan, const UpdateRule& rule)
    : part_floats_(plan.workers()) {
  const std::vector<TensorLayout>& tensors = plan.tensors();
  std::vector<int64_t> starts;
  for (int tensor = 0; tensor < tensors.size(); ++tensor) {
    starts.push_back(floats_);
    floats_ += tensors[tensor].size() * ArraysOf(plan, rule, tensor);
  }
  const auto place = [&](int64_t canonical, int part, int64_t size, bool everywhere) {
    placed_.push_back({canonical, {part, {part_floats_[part], size}}, everywhere});
    part_floats_[part] += size;
  };
  for (const Chunk& chunk : plan.chunks()) {
    for (int array = 0; array < ArraysOf(plan, rule, chunk.tensor); ++array) {
      place(starts[chunk.tensor] + array * tensors[chunk.tensor].size() + chunk.start, chunk.owner,
            chunk.size, /*everywhere=*/false);
    }
  }
  for (int tensor = 0; tensor < tensors.size(); ++tensor) {
    if (!IsEverywhere(tensors[tensor])) continue;
    place(starts[tensor], PartWith(tensor, plan.workers()), tensors[tensor].size(), true);
  }
  std::ranges::sort(placed_, {}, &Placed::canonical);
}

int64_t SnapshotLayout::largest_part() const { return std::ranges::max(part_floats_); }

std::vector<Range> SnapshotLayout::NeedsOf(int rank) const {
  std::vector<Placed> needed;
  for (const Placed& each : placed_) {
    if (each.everywhere || each.extent.part == rank) needed.push_back(each);
  }
  std::ranges::sort(needed, {}, [](const Placed& each) {
    return std::pair(each.everywhere, each.everywhere ? each.canonical : each.extent.range.offset);
  });
  std::vector<Range> ranges;
  ranges.reserve(needed.size());
  for (const Placed& each : needed) ranges.push_back({each.canonical, each.extent.range.size});
  return ranges;
}

std::vector<Extent> SnapshotLayout::Find(Range range) const {
  std::vector<Extent> extents;
  auto next = std::ranges::upper_bound(placed_, range.offset, {}, &Placed::canonical) - 1;
  for (; range.size > 0; ++next) {
    const int64_t skipped = range.offset - next->canonical;
    const int64_t size = std::min(range.size, next->extent.range.size - skipped);
    extents.push_back({next->extent.part, {next->extent.range.offset + skipped, size}});
    range = {range.offset + size, range.size - size};
  }
  return extents;
}

}  // namespace peertrain
