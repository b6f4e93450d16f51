#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <mutex>

#include "device/cuda/gpu_state.h"
#include "device/device.h"

namespace peertrain::cuda {

// Pinned host memory, which a copy from the device fills while the host goes on, and the event that
// ends that copy. Without memory after a failure.
class PinnedBlock final : public Fence {
 public:
  PinnedBlock(GpuState& state, size_t bytes, unsigned event_flags);
  ~PinnedBlock() override;

  std::byte* data() const { return static_cast<std::byte*>(memory_); }
  size_t capacity() const { return capacity_; }

  // It is full when what is now in `stream` is done.
  void FillsIn(cudaStream_t stream) { filled_.Record(stream); }
  bool Wait() const override;

 private:
  GpuState& state_;
  const size_t capacity_;
  void* memory_ = nullptr;
  Event filled_;
};

// The blocks of one stream. Pinning is slow, so they are used again; the pool grows to the most
// that was ever in flight, which the protocol's credit bounds. Blocks keep it alive. Thread-safe.
class PinnedPool : public std::enable_shared_from_this<PinnedPool> {
 public:
  PinnedPool(std::shared_ptr<GpuState> state, unsigned event_flags)
      : state_(std::move(state)), event_flags_(event_flags) {}
  ~PinnedPool();

  // Of at least `bytes`. It comes back with the pointer's last copy, on whichever thread.
  std::shared_ptr<PinnedBlock> Take(size_t bytes);

 private:
  const std::shared_ptr<GpuState> state_;
  const unsigned event_flags_;

  std::mutex mutex_;
  // By capacity. Guarded by mutex_.
  std::multimap<size_t, std::unique_ptr<PinnedBlock>> spare_;
};

}  // namespace peertrain::cuda
