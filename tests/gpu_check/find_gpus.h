#pragma once

#include <string>
#include <vector>

namespace peertrain::gpu_check {

struct FoundGpu {
  std::string name;
  // As NVML takes it.
  std::string uuid;
  // 90 for sm_90.
  int architecture = 0;

  bool emulated() const { return name.starts_with("Emulated"); }
};

// The library's SurveyGpus in short, since that needs Abseil. When there are none, `problem` gives
// the cause and its mend.
std::vector<FoundGpu> FindGpus(std::string& problem);

}  // namespace peertrain::gpu_check
