#include "device/cuda/channel.h"

#include <algorithm>
#include <utility>

#include "base/check.h"

namespace peertrain::cuda {
namespace {

// Gathering takes an upload, a launch and a copy, so this many runs are as cheap to copy one by
// one.
constexpr size_t kMostDirectCopies = 3;

ScratchSize SizeOf(std::span<const Region> regions) {
  ScratchSize size{.descriptors = std::ssize(regions)};
  for (const Region& region : regions) {
    size.floats += region.size;
    size.rows += std::ssize(region.rows);
  }
  return size;
}

ScratchSize SizeOf(std::span<const ChunkWork> chunks) {
  ScratchSize size;
  for (const ChunkWork& chunk : chunks) {
    size.descriptors += 1 + std::ssize(chunk.addends);
    for (const Addend& addend : chunk.addends) size.rows += std::ssize(addend.rows);
  }
  return size;
}

}  // namespace

Channel::Channel(const std::shared_ptr<GpuState>& state, Memory& memory, unsigned fence_flags)
    : errors_(state->errors),
      stream_(errors_),
      followed_(errors_),
      scratch_(errors_, memory, stream_.get()),
      pool_(std::make_shared<PinnedPool>(state, fence_flags)) {}

// Even after a failure, copies may be on their way to blocks that are about to be freed.
Channel::~Channel() {
  if (stream() != nullptr) errors_.Check(cudaStreamSynchronize(stream()), "cudaStreamSynchronize");
}

void Channel::Reserve(ScratchSize size, int64_t tiles) {
  scratch_.Reserve(size);
  // The block goes straight back to the pool.
  if (tiles > 0) pool_->Take(tiles * sizeof(float));
}

template <typename PackedOf>
Tasks<RegionTask> Channel::Upload(std::span<const Region> regions, PackedOf packed_of) {
  region_tasks_.clear();
  int64_t tiles = 0;
  for (size_t index = 0; index < regions.size(); ++index) {
    const Region& region = regions[index];
    if (region.size == 0) continue;
    region_tasks_.push_back({.first_tile = std::exchange(tiles, tiles + TilesOf(region.size)),
                             .size = region.size,
                             .data = region.data,
                             .rows = scratch_.Stage(region.rows),
                             .cols = region.rows.empty() ? 0 : region.cols(),
                             .packed = packed_of(index)});
  }
  const RegionTask* list = scratch_.Stage<RegionTask>(region_tasks_);
  scratch_.Upload();
  return {list, static_cast<int>(region_tasks_.size()), tiles};
}

Tasks<RegionTask> Channel::UploadSideBySide(std::span<const Region> regions, float* packed) {
  return Upload(regions,
                [&](size_t index) { return std::exchange(packed, packed + regions[index].size); });
}

Tasks<ChunkTask> Channel::Upload(std::span<const ChunkWork> chunks) {
  addend_tasks_.clear();
  for (const ChunkWork& chunk : chunks) {
    for (const Addend& addend : chunk.addends) {
      addend_tasks_.push_back(
          {addend.values, scratch_.Stage(addend.rows), std::ssize(addend.rows), addend.scale});
    }
  }
  const AddendTask* next_addends = scratch_.Stage<AddendTask>(addend_tasks_);

  chunk_tasks_.clear();
  int64_t tiles = 0;
  for (const ChunkWork& chunk : chunks) {
    const AddendTask* addends = std::exchange(next_addends, next_addends + chunk.addends.size());
    if (chunk.size == 0) continue;
    chunk_tasks_.push_back({.first_tile = std::exchange(tiles, tiles + TilesOf(chunk.size)),
                            .size = chunk.size,
                            .cols = chunk.cols,
                            .addends = addends,
                            .addend_count = std::ssize(chunk.addends),
                            .sum = chunk.sum,
                            .state = chunk.state,
                            .values = chunk.values});
  }
  const ChunkTask* list = scratch_.Stage<ChunkTask>(chunk_tasks_);
  scratch_.Upload();
  return {list, static_cast<int>(chunk_tasks_.size()), tiles};
}

void Channel::CopyToHost(const float* values, int64_t count, std::byte* pinned) {
  if (count == 0) return;
  PEERTRAIN_CUDA(errors_, cudaMemcpyAsync(pinned, values, count * sizeof(float),
                                          cudaMemcpyDeviceToHost, stream()));
}

void Channel::Import(const ByteParts& bytes, std::span<const Region> regions) {
  const ScratchSize size = SizeOf(regions);
  if (size.floats == 0 || !scratch_.Begin(size)) return;
  // Bytes need no alignment, so the parts follow each other from here with no gaps.
  float* packed = scratch_.Room(0);
  size_t staged = 0;
  for (const auto& part : bytes) {
    scratch_.Stage(part);
    staged += part.size();
  }
  PEERTRAIN_CHECK(staged == size.floats * sizeof(float));
  const Tasks<RegionTask> tasks = UploadSideBySide(regions, packed);
  PEERTRAIN_CUDA(errors_, Scatter(tasks, stream()));
}

Exported Channel::Export(std::span<const Region> regions) {
  const ScratchSize size = SizeOf(regions);
  if (size.floats == 0 && errors_.ok()) return {};
  const size_t bytes = size.floats * sizeof(float);
  const std::shared_ptr<PinnedBlock> block = pool_->Take(bytes);
  if (!errors_.ok()) return {.fence = block};

  if (size.rows == 0 && regions.size() <= kMostDirectCopies) {
    std::byte* next = block->data();
    for (const Region& run : regions) {
      CopyToHost(run.data, run.size, std::exchange(next, next + run.size * sizeof(float)));
    }
  } else if (scratch_.Begin(size)) {
    float* packed = scratch_.Room(size.floats);
    const Tasks<RegionTask> tasks = UploadSideBySide(regions, packed);
    PEERTRAIN_CUDA(errors_, Gather(tasks, stream()));
    CopyToHost(packed, size.floats, block->data());
  }
  block->FillsIn(stream());
  return {.parts = {{block->data(), bytes}}, .storage = block, .fence = block};
}

std::shared_ptr<PinnedBlock> Channel::PackAndMeasure(std::span<const Region> regions,
                                                     std::span<float* const> packed,
                                                     cudaStream_t producer) {
  int64_t tiles = 0;
  for (const Region& region : regions) tiles += TilesOf(region.size);
  std::shared_ptr<PinnedBlock> block = pool_->Take(tiles * sizeof(float));
  ScratchSize size = SizeOf(regions);
  size.floats = tiles;
  if (!scratch_.Begin(size)) return block;
  float* tile_sums = scratch_.Room(tiles);
  // The lists go up while the producer is still at work.
  const Tasks<RegionTask> tasks = Upload(regions, [&](size_t index) { return packed[index]; });
  Follow(producer);
  PEERTRAIN_CUDA(errors_, cuda::PackAndMeasure(tasks, tile_sums, stream()));
  CopyToHost(tile_sums, tiles, block->data());
  return block;
}

void Channel::Accumulate(std::span<const ChunkWork> chunks) {
  if (!scratch_.Begin(SizeOf(chunks))) return;
  const Tasks<ChunkTask> tasks = Upload(chunks);
  PEERTRAIN_CUDA(errors_, cuda::Accumulate(tasks, stream()));
}

void Channel::Step(const StepRule& rule, std::span<const ChunkWork> chunks) {
  if (!scratch_.Begin(SizeOf(chunks))) return;
  const Tasks<ChunkTask> tasks = Upload(chunks);
  PEERTRAIN_CUDA(errors_, cuda::Step(tasks, rule, stream()));
}

}  // namespace peertrain::cuda
