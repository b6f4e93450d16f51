// What the runtime and the driver say about devices. Only cudaSetDevice opens a context.
#include <cuda.h>

#include <atomic>
#include <cstdio>
#include <cstring>

#include "cuda_emulator/api/call.h"
#include "cuda_emulator/core/grid.h"
#include "cuda_emulator/core/settings.h"

namespace peertrain::emulator {
namespace {

// Few, so that a grid that is sized by them stays small.
constexpr int kMultiprocessors = 4;

std::atomic<bool> driver_started = false;

int DeviceCount() { return static_cast<int>(settings().visible.size()); }
bool IsDevice(int device) { return device >= 0 && device < DeviceCount(); }

// The runtime and the driver number attributes alike.
int AttributeOf(int attribute, int device) {
  switch (attribute) {
    case cudaDevAttrComputeCapabilityMajor:
      return settings().architecture / 10;
    case cudaDevAttrComputeCapabilityMinor:
      return settings().architecture % 10;
    case cudaDevAttrMultiProcessorCount:
      return kMultiprocessors;
    case cudaDevAttrWarpSize:
      return kWarpLanes;
    case cudaDevAttrMaxThreadsPerBlock:
      return kMostBlockThreads;
    case cudaDevAttrMaxThreadsPerMultiProcessor:
      return 2 * kMostBlockThreads;
    case cudaDevAttrMaxSharedMemoryPerBlock:
      return 48 << 10;
    case cudaDevAttrComputeMode:
      return cudaComputeModeDefault;
    case cudaDevAttrPciBusId:
      return settings().visible[device] + 1;
    case cudaDevAttrUnifiedAddressing:
    case cudaDevAttrCanMapHostMemory:
      return 1;
    default:
      Fault("device attribute ", attribute, " is not emulated");
  }
}

cudaError_t AskRuntime(const char* function, int device, const std::function<void()>& answer) {
  const auto body = [&] {
    if (!IsDevice(device)) return cudaErrorInvalidDevice;
    answer();
    return cudaSuccess;
  };
  return Call(function, body, Context::kNotNeeded);
}

CUresult AskDriver(CUdevice device, const std::function<void()>& answer) {
  if (!driver_started) return CUDA_ERROR_NOT_INITIALIZED;
  if (!IsDevice(device)) return CUDA_ERROR_INVALID_DEVICE;
  answer();
  return CUDA_SUCCESS;
}

void CopyUuid(int device, CUuuid& uuid) {
  std::memcpy(uuid.bytes, UuidOf(settings().visible[device]).data(), sizeof uuid.bytes);
}

}  // namespace

extern "C" {

cudaError_t cudaDriverGetVersion(int* driverVersion) {
  *driverVersion = settings().driver_version;
  return cudaSuccess;
}

cudaError_t cudaRuntimeGetVersion(int* runtimeVersion) {
  *runtimeVersion = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  return AskRuntime(__func__, 0, [&] { *count = DeviceCount(); });
}

cudaError_t cudaGetDevice(int* device) {
  return AskRuntime(__func__, 0, [&] { *device = current_device(); });
}

cudaError_t cudaSetDevice(int device) {
  return AskRuntime(__func__, device, [&] { OpenContext(current_device() = device); });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attr, int device) {
  return AskRuntime(__func__, device, [&] { *value = AttributeOf(attr, device); });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* prop, int device) {
  return AskRuntime("cudaGetDeviceProperties", device, [&] {
    *prop = {};
    std::snprintf(prop->name, sizeof prop->name, "%s", kDeviceName);
    CopyUuid(device, prop->uuid);
    prop->totalGlobalMem = settings().memory_bytes;
    prop->major = AttributeOf(cudaDevAttrComputeCapabilityMajor, device);
    prop->minor = AttributeOf(cudaDevAttrComputeCapabilityMinor, device);
    prop->multiProcessorCount = kMultiprocessors;
    prop->warpSize = kWarpLanes;
    prop->maxThreadsPerBlock = kMostBlockThreads;
    prop->sharedMemPerBlock = AttributeOf(cudaDevAttrMaxSharedMemoryPerBlock, device);
  });
}

CUresult cuInit(unsigned Flags) {
  if (Flags != 0) return CUDA_ERROR_INVALID_VALUE;
  if (settings().failing_function == __func__) return CUDA_ERROR_UNKNOWN;
  if (settings().repeats_device) return CUDA_ERROR_INVALID_DEVICE;
  if (DeviceCount() == 0) return CUDA_ERROR_NO_DEVICE;
  driver_started = true;
  return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int* driverVersion) {
  *driverVersion = settings().driver_version;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  return AskDriver(0, [&] { *count = DeviceCount(); });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return AskDriver(ordinal, [&] { *device = ordinal; });
}

CUresult cuDeviceGetName(char* name, int len, CUdevice dev) {
  return AskDriver(dev, [&] { std::snprintf(name, len, "%s", kDeviceName); });
}

CUresult cuDeviceGetUuid_v2(CUuuid* uuid, CUdevice dev) {
  return AskDriver(dev, [&] { CopyUuid(dev, *uuid); });
}

CUresult cuDeviceTotalMem_v2(size_t* bytes, CUdevice dev) {
  return AskDriver(dev, [&] { *bytes = settings().memory_bytes; });
}

CUresult cuDeviceGetAttribute(int* pi, CUdevice_attribute attrib, CUdevice dev) {
  return AskDriver(dev, [&] { *pi = AttributeOf(attrib, dev); });
}

}  // extern "C"
}  // namespace peertrain::emulator
