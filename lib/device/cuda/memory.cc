#include "device/cuda/memory.h"

#include <utility>

#include "base/check.h"

namespace peertrain::cuda {

std::optional<Shortfall> Memory::Reserve(int64_t floats) {
  PEERTRAIN_CHECK(reserve_ == nullptr);
  Errors& errors = state_.errors;
  if (!errors.ok()) return std::nullopt;
  const size_t bytes = floats * sizeof(float);
  void* memory = nullptr;
  const cudaError_t status = cudaMalloc(&memory, bytes);
  if (status == cudaErrorMemoryAllocation) {
    // The GPU is still of use, so the error must not be left for a later check to find.
    static_cast<void>(cudaGetLastError());
    size_t free = 0;
    size_t total = 0;
    PEERTRAIN_CUDA(errors, cudaMemGetInfo(&free, &total));
    return Shortfall{static_cast<int64_t>(bytes), static_cast<int64_t>(free)};
  }
  if (errors.Check(status, "cudaMalloc")) {
    reserve_ = ZeroAndOwn(memory, bytes);
    reserved_ = floats;
  }
  return std::nullopt;
}

DeviceFloats Memory::Allocate(int64_t floats) {
  if (floats == 0) return nullptr;
  if (const std::lock_guard lock(mutex_); used_ + Padded(floats) <= reserved_) {
    return {reserve_.get() + std::exchange(used_, used_ + Padded(floats)), [](float*) {}};
  }
  const size_t bytes = floats * sizeof(float);
  void* memory = nullptr;
  if (!PEERTRAIN_CUDA(state_.errors, cudaMalloc(&memory, bytes))) return nullptr;
  return ZeroAndOwn(memory, bytes);
}

DeviceFloats Memory::ZeroAndOwn(void* memory, size_t bytes) {
  PEERTRAIN_CUDA(state_.errors, cudaMemsetAsync(memory, 0, bytes, zeroing_.get()));
  PEERTRAIN_CUDA(state_.errors, cudaStreamSynchronize(zeroing_.get()));
  return {static_cast<float*>(memory), [this](float* values) { Free(values); }};
}

void Memory::Free(float* values) {
  const OnGpu on(state_);
  // CUDA only says that cudaFree may wait. The user's stream was waited for when its task ended,
  // and must not be touched here, since it may be capturing.
  for (cudaStream_t stream : users_) {
    if (stream != nullptr)
      state_.errors.Check(cudaStreamSynchronize(stream), "cudaStreamSynchronize");
  }
  state_.errors.Check(cudaFree(values), "cudaFree");
}

}  // namespace peertrain::cuda
