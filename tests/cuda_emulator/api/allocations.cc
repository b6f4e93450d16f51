#include "cuda_emulator/api/call.h"
#include "cuda_emulator/api/streams.h"
#include "cuda_emulator/core/memory.h"
#include "cuda_emulator/core/settings.h"

namespace peertrain::emulator {
namespace {

cudaError_t AllocateOn(int device, size_t bytes, void** memory) {
  if (memory == nullptr) return cudaErrorInvalidValue;
  EMULATOR_TRY(CheckCaptureMode());
  *memory = nullptr;
  if (bytes == 0) return cudaSuccess;
  *memory = Allocate(device, bytes);
  if (*memory == nullptr) return cudaErrorMemoryAllocation;
  ++(device == kHost ? counts().pinned_allocations : counts().device_allocations);
  return cudaSuccess;
}

cudaError_t FreeOn(int device, void* memory) {
  EMULATOR_TRY(CheckCaptureMode());
  if (memory == nullptr) return cudaSuccess;
  const Allocation* allocation = FindAllocation(memory);
  if (allocation == nullptr || allocation->freed || allocation->begin != memory ||
      (allocation->device == kHost) != (device == kHost)) {
    Fault("bad free: ", current_function(), " was given a pointer ", DescribeAddress(memory));
  }
  if (device != kHost) CheckDevice("memory", allocation->device);
  HostWaitsForDevice();
  Free(memory);
  return cudaSuccess;
}

}  // namespace

extern "C" {

cudaError_t cudaMalloc(void** devPtr, size_t size) {
  return Call(__func__, [&] { return AllocateOn(current_device(), size, devPtr); });
}

cudaError_t cudaFree(void* devPtr) {
  return Call(__func__, [&] { return FreeOn(current_device(), devPtr); });
}

cudaError_t cudaMallocHost(void** ptr, size_t size) {
  return Call(__func__, [&] { return AllocateOn(kHost, size, ptr); });
}

cudaError_t cudaHostAlloc(void** pHost, size_t size, unsigned flags) {
  return Call(__func__, [&] {
    constexpr unsigned kFlags =
        cudaHostAllocPortable | cudaHostAllocMapped | cudaHostAllocWriteCombined;
    return (flags & ~kFlags) != 0 ? cudaErrorInvalidValue : AllocateOn(kHost, size, pHost);
  });
}

cudaError_t cudaFreeHost(void* ptr) {
  return Call(__func__, [&] { return FreeOn(kHost, ptr); });
}

cudaError_t cudaHostGetDevicePointer(void** pDevice, void* pHost, unsigned flags) {
  return Call(__func__, [&] {
    const Allocation* allocation = FindAllocation(pHost);
    if (flags != 0 || allocation == nullptr || allocation->freed || allocation->device != kHost) {
      return cudaErrorInvalidValue;
    }
    *pDevice = pHost;
    return cudaSuccess;
  });
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* ptr) {
  return Call(__func__, [&] {
    *attributes = {.type = cudaMemoryTypeUnregistered, .device = cudaInvalidDeviceId};
    const Allocation* allocation = FindAllocation(ptr);
    if (allocation == nullptr) return cudaSuccess;
    const bool pinned = CheckRange(current_function(), ptr, 1, allocation->device).device == kHost;
    attributes->type = pinned ? cudaMemoryTypeHost : cudaMemoryTypeDevice;
    attributes->device = pinned ? current_device() : allocation->device;
    attributes->devicePointer = const_cast<void*>(ptr);
    attributes->hostPointer = pinned ? attributes->devicePointer : nullptr;
    return cudaSuccess;
  });
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  return Call(__func__, [&] {
    *free = FreeBytes(current_device());
    *total = settings().memory_bytes;
    return cudaSuccess;
  });
}

}  // extern "C"
}  // namespace peertrain::emulator
