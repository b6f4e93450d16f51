#include "gpu_check/utilization.h"

#include <chrono>

#include "gpu_check/call.h"

namespace peertrain::gpu_check {
namespace {

// nvmlUtilization_t, in percent.
struct Rates {
  unsigned gpu = 0;
  unsigned memory = 0;
};

// Starting it takes long enough to leave the GPU idle, so that is done once.
void* Nvml() {
  static void* const nvml = []() -> void* {
    void* library = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL);
    return library != nullptr && Call(library, "nvmlInit_v2") == 0 ? library : nullptr;
  }();
  return nvml;
}

}  // namespace

UtilizationMeter::UtilizationMeter(const std::string& uuid) {
  if (Nvml() == nullptr || Call(Nvml(), "nvmlDeviceGetHandleByUUID", uuid.c_str(), &device_) != 0) {
    device_ = nullptr;
  }
}

void UtilizationMeter::Start() {
  if (device_ == nullptr) return;
  thread_ = std::thread([this] {
    do {
      Rates rates;
      if (Call(Nvml(), "nvmlDeviceGetUtilizationRates", device_, &rates) != 0) return;
      sum_ += rates.gpu / 100.0;
      ++samples_;
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
    } while (!stopping_);
  });
}

std::optional<double> UtilizationMeter::Stop() {
  stopping_ = true;
  if (thread_.joinable()) thread_.join();
  if (samples_ == 0) return std::nullopt;
  return sum_ / samples_;
}

}  // namespace peertrain::gpu_check
