#include "protocol/shard_plan.h"

#include <algorithm>
#include <functional>
#include <set>
#include <utility>

namespace peertrain {
namespace {

std::vector<TensorLayout> TensorsOf(std::span<const ParamSpec> params) {
  std::vector<TensorLayout> tensors;
  for (const ParamSpec& param : params) {
    tensors.push_back({.rows = param.rows(),
                       .cols = param.cols(),
                       .by_rows = param.options.row_transport || param.options.sparse,
                       .sparse = param.options.sparse,
                       .frozen = param.options.frozen});
  }
  return tensors;
}

}  // namespace

ShardPlan::ShardPlan(std::span<const ParamSpec> params, int workers, ChunkLimits limits)
    : ShardPlan(TensorsOf(params), workers, limits) {}

ShardPlan::ShardPlan(const std::vector<TensorLayout>& tensors, int workers, ChunkLimits limits)
    : limits_(limits), shards_(workers) {
  for (const TensorLayout& tensor : tensors) Cut(tensor);
  // Apart, because a dense value travels in every batch and a sparse one seldom.
  Deal(/*sparse=*/false);
  Deal(/*sparse=*/true);
  FillShards();
}

int ShardPlan::PossibleOwners() const {
  return limits_.most_owners > 0 ? std::min(limits_.most_owners, workers()) : workers();
}

void ShardPlan::Cut(TensorLayout tensor) {
  const int owners = PossibleOwners();
  const int64_t size = tensor.size();
  const bool sparse = tensor.sparse;
  const int64_t grain = tensor.by_rows ? tensor.cols : std::min(kCacheLine, limits_.smallest);
  const int64_t grains = DivideUp(size, grain);
  int64_t count = RoundUp(DivideUp(size, limits_.largest), owners);
  if (sparse) {
    count = std::min(count, std::max(limits_.sparse_per_owner * owners,
                                     RoundUp(DivideUp(size, limits_.largest_sparse), owners)));
  }
  count = std::clamp<int64_t>(std::min(count, size / limits_.smallest), 1, grains);
  if (tensor.frozen && !sparse) count = 0;

  tensor.first_chunk = static_cast<uint32_t>(chunks_.size());
  int64_t start = 0;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t share = grains / count + (i < grains % count ? 1 : 0);
    const int64_t end = std::min(size, start + share * grain);
    chunks_.push_back({.tensor = static_cast<int>(tensors_.size()),
                       .start = start,
                       .size = end - start,
                       .model_offset = model_extent_ + start,
                       .cols = tensor.by_rows ? tensor.cols : 0,
                       .sparse = sparse});
    start = end;
  }
  tensor.end_chunk = static_cast<uint32_t>(chunks_.size());
  tensor.model_offset = model_extent_;
  tensors_.push_back(tensor);
  if (!sparse) model_extent_ += RoundUp(size, kCacheLine);
}

// Largest first, each to the owner that has least. A tensor's chunks are of nearly one size, so
// they are dealt in turn and end up on different owners.
void ShardPlan::Deal(bool sparse) {
  std::vector<uint32_t> order;
  for (uint32_t id = 0; id < chunks_.size(); ++id) {
    if (chunks_[id].sparse == sparse) order.push_back(id);
  }
  std::stable_sort(order.begin(), order.end(),
                   [&](uint32_t a, uint32_t b) { return chunks_[a].size > chunks_[b].size; });
  std::set<std::pair<int64_t, int>> loads;
  // Neighbouring ranks share a host, so a few owners are spread out.
  const int owners = PossibleOwners();
  for (int owner = 0; owner < owners; ++owner) loads.emplace(0, owner * workers() / owners);
  for (const uint32_t id : order) {
    const auto [load, rank] = loads.extract(loads.begin()).value();
    chunks_[id].owner = rank;
    loads.emplace(load + chunks_[id].size, rank);
  }
}

void ShardPlan::FillShards() {
  for (uint32_t id = 0; id < chunks_.size(); ++id) {
    Chunk& chunk = chunks_[id];
    Shard& shard = shards_[chunk.owner];
    chunk.slot = static_cast<int>(shard.chunks.size());
    chunk.shard_offset = shard.extent;
    shard.chunks.push_back(id);
    shard.values += chunk.size;
    if (!chunk.sparse) shard.extent += RoundUp(chunk.size, kCacheLine);
  }
  for (int rank = 0; rank < shards_.size(); ++rank) {
    if (!shards_[rank].chunks.empty()) owners_.push_back(rank);
  }
}

std::vector<int> ShardPlan::OwnersOf(int tensor) const {
  std::set<int> ranks;
  for (uint32_t id = tensors_[tensor].first_chunk; id < tensors_[tensor].end_chunk; ++id) {
    ranks.insert(chunks_[id].owner);
  }
  return {ranks.begin(), ranks.end()};
}

}  // namespace peertrain
