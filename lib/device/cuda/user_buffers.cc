#include "device/cuda/user_buffers.h"

#include <algorithm>

#include "device/cuda/kernels.h"

namespace peertrain::cuda {
namespace {

constexpr int64_t kStagingFloats = 1 << 18;

}  // namespace

bool UserBuffers::IsOnThisGpu(const float* values) {
  cudaPointerAttributes attributes{};
  return PEERTRAIN_CUDA(state_.errors, cudaPointerGetAttributes(&attributes, values)) &&
         attributes.type == cudaMemoryTypeDevice && attributes.device == state_.gpu;
}

void UserBuffers::StartCopy(const float* from, int64_t count, float* to) {
  PEERTRAIN_CUDA(state_.errors,
                 cudaMemcpyAsync(to, from, count * sizeof(float), cudaMemcpyDefault, work_));
}

void UserBuffers::Copy(const float* from, int64_t count, float* to) {
  if (count == 0 || from == to) return;
  const bool within_gpu = IsOnThisGpu(from) && IsOnThisGpu(to);
  StartCopy(from, count, to);
  if (!within_gpu) Wait();
}

void UserBuffers::Add(float scale, const float* from, int64_t count, float* to) {
  if (count == 0) return;
  if (IsOnThisGpu(from)) {
    PEERTRAIN_CUDA(state_.errors, cuda::Add(scale, from, count, to, work_));
    return;
  }
  if (staging_ == nullptr) staging_ = memory_.Allocate(kStagingFloats);
  for (int64_t at = 0; at < count; at += kStagingFloats) {
    const int64_t part = std::min(kStagingFloats, count - at);
    StartCopy(from + at, part, staging_.get());
    PEERTRAIN_CUDA(state_.errors, cuda::Add(scale, staging_.get(), part, to + at, work_));
  }
  Wait();
}

// Even after a failure, a copy may be under way from memory that the user is about to free.
void UserBuffers::Wait() {
  state_.errors.Check(cudaStreamSynchronize(work_), "cudaStreamSynchronize");
}

}  // namespace peertrain::cuda
