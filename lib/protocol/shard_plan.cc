#include "protocol/shard_plan.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <set>
#include <utility>

namespace peertrain {
namespace {

constexpr int64_t kCacheLine = 16;  // floats

int64_t DivideUp(int64_t a, int64_t b) { return (a + b - 1) / b; }
int64_t RoundUp(int64_t a, int64_t b) { return DivideUp(a, b) * b; }

}  // namespace

ShardPlan::ShardPlan(std::span<const ParamSpec> params, int workers, ChunkLimits limits)
    : limits_(limits), shards_(workers) {
  for (const ParamSpec& param : params) Cut(param, workers);
  Deal();
}

void ShardPlan::Cut(const ParamSpec& param, int workers) {
  const int64_t size = param.size();
  const bool by_rows = param.options.row_transport;
  const int64_t grain = by_rows ? param.cols() : std::min(kCacheLine, limits_.smallest);
  const int64_t grains = DivideUp(size, grain);
  const int64_t even_spread = RoundUp(DivideUp(size, limits_.largest), workers);
  const int64_t count =
      std::clamp<int64_t>(std::min(even_spread, size / limits_.smallest), 1, grains);

  const auto first_chunk = static_cast<uint32_t>(chunks_.size());
  int64_t start = 0;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t share = grains / count + (i < grains % count ? 1 : 0);
    const int64_t end = std::min(size, start + share * grain);
    chunks_.push_back({.tensor = static_cast<int>(tensors_.size()),
                       .start = start,
                       .size = end - start,
                       .model_offset = model_extent_ + start,
                       .cols = by_rows ? param.cols() : 0});
    start = end;
  }
  tensors_.push_back({.model_offset = model_extent_,
                      .rows = param.rows(),
                      .cols = param.cols(),
                      .by_rows = by_rows,
                      .first_chunk = first_chunk,
                      .end_chunk = static_cast<uint32_t>(chunks_.size())});
  model_extent_ += RoundUp(size, kCacheLine);
}

// Largest first, each to the owner that has least. A tensor's chunks are of nearly one size, so
// they are dealt in turn and end up on different owners.
void ShardPlan::Deal() {
  std::vector<uint32_t> order(chunks_.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](uint32_t a, uint32_t b) { return chunks_[a].size > chunks_[b].size; });
  std::set<std::pair<int64_t, int>> loads;
  for (int rank = 0; rank < shards_.size(); ++rank) loads.emplace(0, rank);
  for (const uint32_t id : order) {
    const auto [load, rank] = loads.extract(loads.begin()).value();
    chunks_[id].owner = rank;
    loads.emplace(load + chunks_[id].size, rank);
  }

  for (uint32_t id = 0; id < chunks_.size(); ++id) {
    Chunk& chunk = chunks_[id];
    Shard& shard = shards_[chunk.owner];
    chunk.slot = static_cast<int>(shard.chunks.size());
    chunk.shard_offset = shard.extent;
    shard.chunks.push_back(id);
    shard.values += chunk.size;
    shard.extent += RoundUp(chunk.size, kCacheLine);
  }
  for (int rank = 0; rank < shards_.size(); ++rank) {
    if (!shards_[rank].chunks.empty()) owners_.push_back(rank);
  }
}

}  // namespace peertrain
