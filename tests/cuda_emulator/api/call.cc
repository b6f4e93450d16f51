#include "cuda_emulator/api/call.h"

#include <unistd.h>

#include <fstream>
#include <mutex>

#include "cuda_emulator/core/settings.h"

namespace peertrain::emulator {
namespace {

// Guards all of the emulator's state. It is held while work runs.
std::mutex mutex;
Counts all_counts;
const char* running_function = "";

struct Failure {
  std::string function;
  int64_t calls_left = 0;
  bool sticky = false;
  bool happened = false;

  bool Strikes(const char* called) {
    if (happened) return sticky;
    return happened = (function == called || function == "*") && --calls_left == 0;
  }
};

Failure& planted_failure() {
  static Failure& failure = *new Failure{settings().failing_function, settings().failing_call};
  return failure;
}

cudaError_t DriverStatus() {
  if (settings().driver_version / 1000 < CUDART_VERSION / 1000) return cudaErrorInsufficientDriver;
  if (settings().repeats_device) return cudaErrorInvalidDevice;
  return settings().visible.empty() ? cudaErrorNoDevice : cudaSuccess;
}

void WriteCounts() {
  if (settings().counts_folder.empty()) return;
  const std::string path = Text(settings().counts_folder, "/", getpid(), ".json");
  std::ofstream file(path);
  file << "{";
  for (const CountField& field : kCountFields) {
    file << '"' << field.name << "\": " << all_counts.*field.member << ", ";
  }
  file << "\"contexts\": [";
  const char* separator = "";
  for (int device = 0; device < kMostDevices; ++device) {
    if (all_counts.contexts >> device & 1) file << std::exchange(separator, ", ") << device;
  }
  file << "]}" << std::endl;
  if (!file) Fault("cannot write ", path, ": CUDA_EMULATOR_COUNTS must name a folder");
}

[[gnu::destructor]] void WriteCountsAtExit() {
  const std::lock_guard lock(mutex);
  WriteCounts();
}

}  // namespace

cudaError_t Call(const char* function, const std::function<cudaError_t()>& body, Context context) {
  const std::lock_guard lock(mutex);
  running_function = function;
  cudaError_t status = DriverStatus();
  if (status == cudaSuccess && planted_failure().Strikes(function)) status = cudaErrorUnknown;
  if (status == cudaSuccess) {
    if (context == Context::kNeeded) OpenContext(current_device());
    status = body();
  }
  if (status != cudaSuccess && status != cudaErrorNotReady) last_error() = status;
  return status;
}

cudaError_t& last_error() {
  thread_local cudaError_t error = cudaSuccess;
  return error;
}

const char* current_function() { return running_function; }

int& current_device() {
  thread_local int device = 0;
  return device;
}

void OpenContext(int device) {
  const uint64_t bit = uint64_t{1} << settings().visible[device];
  if ((all_counts.contexts & bit) != 0) return;
  all_counts.contexts |= bit;
  WriteCounts();  // In case the process is killed.
}

Counts& counts() { return all_counts; }

void CheckDevice(const char* what, int device) {
  if (device == current_device()) return;
  Fault("wrong device: ", current_function(), " was given ", what, " of device ", device,
        ", but this thread's current device is ", current_device());
}

extern "C" void CudaEmulatorReadCounts(Counts* counts) {
  const std::lock_guard lock(mutex);
  *counts = all_counts;
}

extern "C" void CudaEmulatorPlantFailure(const char* function, int64_t call, bool sticky) {
  const std::lock_guard lock(mutex);
  planted_failure() = {function, call, sticky};
}

extern "C" bool CudaEmulatorHasFailed() {
  const std::lock_guard lock(mutex);
  return planted_failure().happened;
}

}  // namespace peertrain::emulator
