#pragma once

#include <memory>
#include <span>
#include <vector>

#include "device/cuda/kernels.h"
#include "device/cuda/pinned_pool.h"
#include "device/cuda/scratch.h"

namespace peertrain::cuda {

// The scratch that Measure needs for its result.
inline constexpr int64_t kSquareSumFloats = sizeof(SquareSum) / sizeof(float);

// One of the library's streams, with the scratch and pinned memory that its work goes through. It
// turns Device's descriptors into one upload and one launch, and only Measure waits for the result.
// Calls require OnGpu. Not thread-safe.
class Channel {
 public:
  // `fence_flags` are those of its exports' events. The stream must outlive it.
  Channel(const std::shared_ptr<GpuState>& state, Memory& memory, cudaStream_t stream,
          unsigned fence_flags);
  ~Channel();

  cudaStream_t stream() const { return stream_; }
  // For launches up to `size`, and one PackAndMeasure of `tiles`.
  void Reserve(ScratchSize size, int64_t tiles);

  // As in Device.
  void Import(const ByteParts& bytes, std::span<const Region> regions);
  Exported Export(std::span<const Region> regions);
  void Gather(std::span<const Region> regions, std::span<float* const> to);
  void Accumulate(std::span<const ChunkWork> chunks);
  SquareSum Measure(float scale, std::span<const ChunkWork> chunks);
  void Step(const StepRule& rule, std::span<const ChunkWork> chunks);

  // Once what is now in `producer` is done, packs the regions that have rows, each to its entry of
  // `packed`. When this stream is done, the block has the sum of squares of every tile, in order.
  std::shared_ptr<PinnedBlock> PackAndMeasure(std::span<const Region> regions,
                                              std::span<float* const> packed,
                                              cudaStream_t producer);
  // What is added from now on waits for all that is now in `other`.
  void Follow(cudaStream_t other) { followed_.Order(other, stream()); }

 private:
  // Both upload what was staged before, too. packed_of(index) is called for each region in turn.
  template <typename PackedOf>
  Tasks<RegionTask> Upload(std::span<const Region> regions, PackedOf packed_of);
  // Chunks are evaluated into their sums, and those with rows side by side from `packed_rows` on.
  Tasks<ChunkTask> Upload(std::span<const ChunkWork> chunks, float* packed_rows = nullptr);
  Tasks<RegionTask> UploadMessage(std::span<const Region> regions, float* message);
  void StepCustom(const StepRule& rule, std::span<const ChunkWork> chunks);
  void CopyToHost(const float* values, int64_t count, std::byte* pinned);

  Errors& errors_;
  cudaStream_t stream_;
  Event followed_;
  Scratch scratch_;
  const std::shared_ptr<PinnedPool> pool_;
  // Kept for their memory.
  std::vector<RegionTask> region_tasks_;
  std::vector<AddendTask> addend_tasks_;
  std::vector<ChunkTask> chunk_tasks_;
};

}  // namespace peertrain::cuda
