#include "device/cuda/pinned_pool.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace peertrain::cuda {
namespace {

constexpr size_t kSmallestBlock = 16 << 10;

}  // namespace

PinnedBlock::PinnedBlock(GpuState& state, size_t bytes, unsigned event_flags)
    : state_(state), capacity_(bytes), filled_(state.errors, event_flags) {
  PEERTRAIN_CUDA(state_.errors, cudaHostAlloc(&memory_, bytes, cudaHostAllocDefault));
}

PinnedBlock::~PinnedBlock() {
  if (memory_ != nullptr) state_.errors.Check(cudaFreeHost(memory_), "cudaFreeHost");
}

bool PinnedBlock::Wait() const {
  const OnGpu on(state_);
  return filled_.Wait();
}

PinnedPool::~PinnedPool() {
  const OnGpu on(*state_);
  spare_.clear();
}

std::shared_ptr<PinnedBlock> PinnedPool::Take(size_t bytes) {
  std::unique_ptr<PinnedBlock> block;
  {
    const std::lock_guard lock(mutex_);
    if (const auto fitting = spare_.lower_bound(bytes); fitting != spare_.end()) {
      block = std::move(spare_.extract(fitting).mapped());
    }
  }
  if (block == nullptr) {
    // Few sizes, since the rows in a message vary from batch to batch.
    const size_t capacity = std::bit_ceil(std::max(bytes, kSmallestBlock));
    block = std::make_unique<PinnedBlock>(*state_, capacity, event_flags_);
  }
  return {block.release(), [pool = shared_from_this()](PinnedBlock* returned) {
            const std::lock_guard lock(pool->mutex_);
            pool->spare_.emplace(returned->capacity(), std::unique_ptr<PinnedBlock>(returned));
          }};
}

}  // namespace peertrain::cuda
