// Makes a CUDA or cuBLAS call fail, to test what its caller does then. Needs no library.
// For another process, set CUDA_EMULATOR_FAIL=function or function:call.
#pragma once

#include <dlfcn.h>

#include <cstdint>

namespace peertrain::emulator {

// While it lasts, the `call`th call of `function` from now fails with an unknown error. The name
// "*" stands for all functions. If it is `sticky`, so does every call after it, as on a GPU that is
// lost. It does nothing unless libcuda.so.1 is the emulator, which ReadCounts tells.
class PlantedFailure {
 public:
  explicit PlantedFailure(const char* function, int64_t call = 1, bool sticky = false) {
    Plant(function, call, sticky);
  }
  PlantedFailure(const PlantedFailure&) = delete;
  PlantedFailure& operator=(const PlantedFailure&) = delete;
  ~PlantedFailure() { Plant("", 0, false); }

  bool happened() const {
    auto* const ask = reinterpret_cast<bool (*)()>(Find("CudaEmulatorHasFailed"));
    return ask != nullptr && ask();
  }

 private:
  static void* Find(const char* name) {
    static void* const library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    return library != nullptr ? dlsym(library, name) : nullptr;
  }

  static void Plant(const char* function, int64_t call, bool sticky) {
    using Function = void (*)(const char*, int64_t, bool);
    auto* const plant = reinterpret_cast<Function>(Find("CudaEmulatorPlantFailure"));
    if (plant != nullptr) plant(function, call, sticky);
  }
};

}  // namespace peertrain::emulator
