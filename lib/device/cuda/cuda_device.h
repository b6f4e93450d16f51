#pragma once

#include <cuda_runtime.h>

#include <memory>
#include <string>

#include "device/device.h"

namespace peertrain::cuda {

// `work` is the user's stream on that GPU.
std::unique_ptr<Device> MakeCudaDevice(int gpu, cudaStream_t work, std::string arithmetic);

}  // namespace peertrain::cuda
