#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

namespace peertrain::emulator {

inline constexpr int kMostDevices = 64;
inline constexpr char kDeviceName[] = "Emulated GPU";

// When a stream's work runs.
enum class Order {
  kLazy,    // only when something waits for it
  kEager,   // at once
  kSeeded,  // at random moments
};

// The environment, as it was at the first call.
struct Settings {
  // For each of the program's device numbers, the number without CUDA_VISIBLE_DEVICES.
  std::vector<int> visible;
  // CUDA_VISIBLE_DEVICES names a device twice, which the driver refuses.
  bool repeats_device = false;
  size_t memory_bytes = 0;
  int architecture = 0;
  int driver_version = 0;
  Order order = Order::kLazy;
  uint64_t seed = 0;
  std::string counts_folder;
  // The function that is made to fail, and at which of its calls.
  std::string failing_function;
  int64_t failing_call = 1;
  bool checks_accesses = true;
  bool protection_keys = true;
};

const Settings& settings();

std::array<uint8_t, 16> UuidOf(int physical_device);

}  // namespace peertrain::emulator
