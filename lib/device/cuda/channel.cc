#include "device/cuda/channel.h"

#include <algorithm>
#include <utility>

#include "base/check.h"

namespace peertrain::cuda {
namespace {

// Gathering takes an upload, a launch and a copy, so this many runs are as cheap to copy one by
// one.
constexpr size_t kMostDirectCopies = 3;

int64_t EncodedWords(const Region& region) {
  PEERTRAIN_CHECK(region.encoding != Encoding::kInt8 || region.rows.empty());
  return EncodedBytes(region.encoding, region.size) / 4;
}

// Without room for any floats.
ScratchSize SizeOf(std::span<const Region> regions) {
  ScratchSize size{.descriptors = std::ssize(regions)};
  for (const Region& region : regions) size.rows += std::ssize(region.rows);
  return size;
}

ScratchSize MessageSizeOf(std::span<const Region> regions) {
  ScratchSize size = SizeOf(regions);
  for (const Region& region : regions) size.floats += EncodedWords(region);
  return size;
}

ScratchSize SizeOf(std::span<const ChunkWork> chunks) {
  ScratchSize size;
  for (const ChunkWork& chunk : chunks) {
    size.descriptors += 1 + std::ssize(chunk.addends);
    size.rows += std::ssize(chunk.rows);
    for (const Addend& addend : chunk.addends) size.rows += std::ssize(addend.rows);
  }
  return size;
}

int64_t FloatsInRows(const ChunkWork& chunk) { return std::ssize(chunk.rows) * chunk.cols; }

bool IsPlainRun(const Region& region) {
  return region.rows.empty() && region.encoding == Encoding::kFloat32;
}

// Gives the step the whole chunk, or each stretch of consecutive rows.
void CallCustomStep(const CustomStep& step, const ChunkWork& chunk, const float* gradient,
                    cudaStream_t stream) {
  const auto call = [&](int64_t at, int64_t size) {
    step({.tensor = chunk.tensor,
          .offset = chunk.start + at,
          .size = size,
          .gradient = std::exchange(gradient, gradient + size),
          .values = chunk.values + at,
          .state = chunk.state != nullptr ? chunk.state + at : nullptr,
          .state_stride = chunk.size,
          .stream = stream});
  };
  if (chunk.rows.empty()) return call(0, chunk.size);
  for (size_t first = 0, end = 1; first < chunk.rows.size(); first = end++) {
    while (end < chunk.rows.size() && chunk.rows[end] == chunk.rows[end - 1] + 1) ++end;
    call(chunk.rows[first] * chunk.cols, static_cast<int64_t>(end - first) * chunk.cols);
  }
}

}  // namespace

Channel::Channel(const std::shared_ptr<GpuState>& state, Memory& memory, cudaStream_t stream,
                 unsigned fence_flags)
    : errors_(state->errors),
      stream_(stream),
      followed_(errors_),
      scratch_(errors_, memory, stream),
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
                             .packed = packed_of(index),
                             .residual = region.residual,
                             .encoding = region.encoding});
  }
  const RegionTask* list = scratch_.Stage<RegionTask>(region_tasks_);
  scratch_.Upload();
  return {list, static_cast<int>(region_tasks_.size()), tiles};
}

Tasks<RegionTask> Channel::UploadMessage(std::span<const Region> regions, float* message) {
  return Upload(regions, [&](size_t index) {
    return std::exchange(message, message + EncodedWords(regions[index]));
  });
}

Tasks<ChunkTask> Channel::Upload(std::span<const ChunkWork> chunks, float* packed_rows) {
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
    const int64_t size = chunk.rows.empty() ? chunk.size : FloatsInRows(chunk);
    chunk_tasks_.push_back({.first_tile = std::exchange(tiles, tiles + TilesOf(size)),
                            .size = size,
                            .rows = scratch_.Stage(chunk.rows),
                            .cols = chunk.cols,
                            .addends = addends,
                            .addend_count = std::ssize(chunk.addends),
                            .sum = chunk.sum,
                            .state = chunk.state,
                            .state_stride = chunk.size,
                            .values = chunk.values,
                            .average = chunk.average,
                            .evaluated = chunk.rows.empty() ? chunk.sum : packed_rows});
    if (packed_rows != nullptr) packed_rows += FloatsInRows(chunk);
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
  const ScratchSize size = MessageSizeOf(regions);
  if (size.floats == 0 || !scratch_.Begin(size)) return;
  // Bytes need no alignment, so the parts follow each other from here with no gaps.
  float* message = scratch_.Room(0);
  size_t staged = 0;
  for (const auto& part : bytes) {
    scratch_.Stage(part);
    staged += part.size();
  }
  PEERTRAIN_CHECK(staged == size.floats * sizeof(float));
  const Tasks<RegionTask> tasks = UploadMessage(regions, message);
  PEERTRAIN_CUDA(errors_, Decode(tasks, stream()));
}

Exported Channel::Export(std::span<const Region> regions) {
  const ScratchSize size = MessageSizeOf(regions);
  if (size.floats == 0 && errors_.ok()) return {};
  const size_t bytes = size.floats * sizeof(float);
  const std::shared_ptr<PinnedBlock> block = pool_->Take(bytes);
  if (!errors_.ok()) return {.fence = block};

  if (regions.size() <= kMostDirectCopies &&
      std::all_of(regions.begin(), regions.end(), IsPlainRun)) {
    std::byte* next = block->data();
    for (const Region& run : regions) {
      CopyToHost(run.data, run.size, std::exchange(next, next + run.size * sizeof(float)));
    }
  } else if (scratch_.Begin(size)) {
    float* message = scratch_.Room(size.floats);
    const Tasks<RegionTask> tasks = UploadMessage(regions, message);
    PEERTRAIN_CUDA(errors_, Encode(tasks, stream()));
    CopyToHost(message, size.floats, block->data());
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

void Channel::Gather(std::span<const Region> regions, std::span<float* const> to) {
  if (!scratch_.Begin(SizeOf(regions))) return;
  const Tasks<RegionTask> tasks = Upload(regions, [&](size_t index) { return to[index]; });
  PEERTRAIN_CUDA(errors_, cuda::Gather(tasks, stream()));
}

void Channel::Accumulate(std::span<const ChunkWork> chunks) {
  if (!scratch_.Begin(SizeOf(chunks))) return;
  const Tasks<ChunkTask> tasks = Upload(chunks);
  PEERTRAIN_CUDA(errors_, Evaluate(tasks, 1, stream()));
}

SquareSum Channel::Measure(float scale, std::span<const ChunkWork> chunks) {
  SquareSum total;
  ScratchSize size = SizeOf(chunks);
  size.floats = kSquareSumFloats;
  if (chunks.empty() || !scratch_.Begin(size)) return total;
  SquareSum* on_gpu = scratch_.Stage<SquareSum>({&total, 1});
  const Tasks<ChunkTask> tasks = Upload(chunks);
  PEERTRAIN_CUDA(errors_, cuda::Measure(tasks, scale, on_gpu, stream()));
  PEERTRAIN_CUDA(errors_,
                 cudaMemcpyAsync(&total, on_gpu, sizeof total, cudaMemcpyDeviceToHost, stream()));
  PEERTRAIN_CUDA(errors_, cudaStreamSynchronize(stream()));
  return total;
}

void Channel::StepCustom(const StepRule& rule, std::span<const ChunkWork> chunks) {
  ScratchSize size = SizeOf(chunks);
  for (const ChunkWork& chunk : chunks) size.floats += FloatsInRows(chunk);
  if (!scratch_.Begin(size)) return;
  const Tasks<ChunkTask> tasks = Upload(chunks, scratch_.Room(size.floats));
  for (const ChunkTask& task : chunk_tasks_) PEERTRAIN_CHECK(task.evaluated != nullptr);
  if (!PEERTRAIN_CUDA(errors_, Evaluate(tasks, rule.common.gradient_scale, stream()))) return;
  auto task = chunk_tasks_.begin();
  for (const ChunkWork& chunk : chunks) {
    if (chunk.size == 0) continue;
    CallCustomStep(std::get<CustomStep>(rule.kind), chunk, (task++)->evaluated, stream());
  }
  PEERTRAIN_CUDA(errors_, FinishCustomStep(tasks, rule.average_gain, stream()));
}

void Channel::Step(const StepRule& rule, std::span<const ChunkWork> chunks) {
  if (std::holds_alternative<CustomStep>(rule.kind)) return StepCustom(rule, chunks);
  if (!scratch_.Begin(SizeOf(chunks))) return;
  const Tasks<ChunkTask> tasks = Upload(chunks);
  PEERTRAIN_CUDA(errors_, cuda::Step(tasks, rule, stream()));
}

}  // namespace peertrain::cuda
