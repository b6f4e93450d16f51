// Stands in for NVML in tests: every GPU is always 42% busy.

#include <cstring>

namespace {

constexpr int kInvalidArgument = 2;
constexpr size_t kUuidLength = 40;

bool started = false;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the names are NVML's.
extern "C" {

int nvmlInit_v2() {
  started = true;
  return 0;
}

int nvmlDeviceGetHandleByUUID(const char* uuid, void** device) {
  *device = &started;
  const bool well_formed = std::strncmp(uuid, "GPU-", 4) == 0 && std::strlen(uuid) == kUuidLength;
  return started && well_formed ? 0 : kInvalidArgument;
}

int nvmlDeviceGetUtilizationRates(void* device, unsigned* gpu_and_memory) {
  gpu_and_memory[0] = 42;
  gpu_and_memory[1] = 7;
  return device == &started ? 0 : kInvalidArgument;
}
}
// NOLINTEND(readability-identifier-naming)
