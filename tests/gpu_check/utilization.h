#pragma once

#include <atomic>
#include <optional>
#include <string>
#include <thread>

namespace peertrain::gpu_check {

// Samples what nvidia-smi shows as "GPU-Util": the share of time in which any kernel of any process
// ran. Each sample looks back by up to a second, so start it when the load has run for that long.
class UtilizationMeter {
 public:
  explicit UtilizationMeter(const std::string& uuid);
  ~UtilizationMeter() { Stop(); }

  // At most once.
  void Start();
  // The mean, from 0 to 1. Unset without NVML, or where it does not tell, as under MIG.
  std::optional<double> Stop();

 private:
  void* device_ = nullptr;
  std::atomic<bool> stopping_ = false;
  double sum_ = 0;
  int samples_ = 0;
  std::thread thread_;
};

}  // namespace peertrain::gpu_check
