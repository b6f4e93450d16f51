#include "gpu_check/find_gpus.h"

#include <array>
#include <cstdlib>

#include "gpu_check/call.h"

namespace peertrain::gpu_check {
namespace {

// From cuda.h.
constexpr int kNoDevice = 100;
constexpr int kComputeCapabilityMajor = 75;
constexpr int kComputeCapabilityMinor = 76;

using Uuid = std::array<unsigned char, 16>;

std::string Format(const Uuid& uuid) {
  constexpr char kDigits[] = "0123456789abcdef";
  std::string hex;
  for (const unsigned char byte : uuid) hex += {kDigits[byte / 16], kDigits[byte % 16]};
  for (const int dash : {20, 16, 12, 8}) hex.insert(dash, "-");
  return "GPU-" + hex;
}

std::string Explain(void* driver, int status) {
  if (status != 0 && status != kNoDevice) {
    const char* text = nullptr;
    Call(driver, "cuGetErrorString", status, &text);
    return "the NVIDIA driver fails with error " + std::to_string(status) + " (" +
           (text != nullptr ? text : "unknown") + "): see what nvidia-smi says";
  }
  if (const char* visible = std::getenv("CUDA_VISIBLE_DEVICES")) {
    return std::string("CUDA_VISIBLE_DEVICES=\"") + visible +
           "\" leaves no GPU: unset it, or set it to ids that nvidia-smi -L lists";
  }
  return "the NVIDIA driver finds no GPU: see what nvidia-smi says";
}

}  // namespace

std::vector<FoundGpu> FindGpus(std::string& problem) {
  void* driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (driver == nullptr) {
    problem =
        "no NVIDIA driver was found (libcuda.so.1): run this on a machine with a GPU; a container "
        "must be started with access to it";
    return {};
  }
  int status = 0;
  const auto call = [&](const char* function, auto... args) {
    if (status == 0) status = Call(driver, function, args...);
  };
  int count = 0;
  call("cuInit", 0U);
  call("cuDeviceGetCount", &count);

  std::vector<FoundGpu> gpus;
  for (int id = 0; id < count; ++id) {
    int device = 0;
    int major = 0;
    int minor = 0;
    std::array<char, 256> name{};
    Uuid uuid{};
    call("cuDeviceGet", &device, id);
    call("cuDeviceGetName", name.data(), static_cast<int>(name.size() - 1), device);
    call("cuDeviceGetAttribute", &major, kComputeCapabilityMajor, device);
    call("cuDeviceGetAttribute", &minor, kComputeCapabilityMinor, device);
    call("cuDeviceGetUuid_v2", &uuid, device);
    gpus.push_back({name.data(), Format(uuid), 10 * major + minor});
  }
  if (status == 0 && !gpus.empty()) return gpus;
  problem = Explain(driver, status);
  return {};
}

}  // namespace peertrain::gpu_check
