// Prints what the driver and the runtime say. With an argument, it opens that device.
#include <cuda.h>
#include <cuda_runtime.h>

#include <cstdio>
#include <string>

int main(int argc, char** argv) {
  const char* name = nullptr;
  cuGetErrorName(cuInit(0), &name);
  int count = -1;
  const cudaError_t status = cudaGetDeviceCount(&count);
  std::printf("%s %s %d", name, cudaGetErrorName(status), count);

  CUuuid uuid;
  for (int device = 0; cuDeviceGetUuid_v2(&uuid, device) == CUDA_SUCCESS; ++device) {
    std::printf(" GPU");
    for (int i = 0; i < 16; ++i) {
      const bool starts_group = i == 0 || i == 4 || i == 6 || i == 8 || i == 10;
      std::printf("%s%02x", starts_group ? "-" : "", static_cast<unsigned char>(uuid.bytes[i]));
    }
  }
  if (argc == 1) return 0;
  return cudaSetDevice(std::stoi(argv[1])) == cudaSuccess && cudaDeviceSynchronize() == cudaSuccess
             ? 0
             : 1;
}
