// Prints each visible GPU's architecture, such as 90, so that the check is compiled for it.

#include <cstdio>

#include "gpu_check/find_gpus.h"

int main() {
  std::string problem;
  const auto gpus = peertrain::gpu_check::FindGpus(problem);
  for (const auto& gpu : gpus) std::printf("%d\n", gpu.architecture);
  if (!gpus.empty()) return 0;
  std::fprintf(stderr, "error: %s\n", problem.c_str());
  return 2;
}
