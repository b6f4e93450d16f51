#include "gpu_check/first_gpu.h"

#include "base/module.h"

namespace peertrain::gpu_check {

using trainer::Precision;

std::unique_ptr<FirstGpu> FirstGpu::Open(std::string& problem) {
  const std::vector<FoundGpu> gpus = FindGpus(problem);
  if (gpus.empty()) return nullptr;

  auto first = std::make_unique<FirstGpu>();
  first->info_ = gpus.front();
  OpenGpu* open = LoadModule<OpenGpu>(kCudaModule, problem);
  if (open != nullptr) {
    first->make_layers_ = LoadModule<trainer::MakeGpuDevice>(trainer::kLayersModule, problem);
  }
  if (first->make_layers_ == nullptr) {
    problem = "a CUDA module cannot be loaded (" + problem +
              "): check PEERTRAIN_MODULE_PATH, and that cuBLAS is in the library path";
    return nullptr;
  }
  first->gpu_ = open(0, problem);
  if (first->gpu_ != nullptr) return first;
  problem = "cannot use " + first->info_.name + ": " + problem;
  return nullptr;
}

std::vector<Precision> FirstGpu::precisions() const {
  std::vector<Precision> precisions;
  for (const Precision precision : trainer::kPrecisions) {
    if (info_.architecture >= FirstArchitectureWith(precision)) precisions.push_back(precision);
  }
  return precisions;
}

}  // namespace peertrain::gpu_check
