#include "cuda_emulator/core/settings.h"

#include <cuda_runtime_api.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <optional>
#include <random>
#include <sstream>

#include "cuda_emulator/core/fault.h"

namespace peertrain::emulator {
namespace {

std::string Variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

int64_t Number(const char* name, const std::string& text, int64_t most) {
  int64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || *end != '\0' || number < 0 || number > most) {
    Fault(name, " has '", text, "' where a number from 0 to ", most, " belongs");
  }
  return number;
}

int64_t NumberOr(const char* name, int64_t otherwise, int64_t most = INT64_MAX) {
  const std::string text = Variable(name);
  return text.empty() ? otherwise : Number(name, text, most);
}

std::string UuidText(int device) {
  std::string text = "GPU";
  const std::array<uint8_t, 16> uuid = UuidOf(device);
  for (int i = 0; i < 16; ++i) {
    if (i == 0 || i == 4 || i == 6 || i == 8 || i == 10) text += '-';
    text += "0123456789abcdef"[uuid[i] / 16];
    text += "0123456789abcdef"[uuid[i] % 16];
  }
  return text;
}

// By its number, or by enough of its UUID to tell it from the others.
std::optional<int> FindDevice(const std::string& name, int devices) {
  std::vector<int> matches;
  for (int device = 0; device < devices; ++device) {
    const bool by_uuid = name.size() > 4 && UuidText(device).starts_with(name);
    if (by_uuid || name == std::to_string(device)) matches.push_back(device);
  }
  return matches.size() == 1 ? std::optional(matches[0]) : std::nullopt;
}

void ReadVisibleDevices(Settings& settings) {
  const int devices = NumberOr("CUDA_EMULATOR_DEVICES", 1, kMostDevices);
  const char* list = std::getenv("CUDA_VISIBLE_DEVICES");
  if (list == nullptr) {
    for (int device = 0; device < devices; ++device) settings.visible.push_back(device);
    return;
  }
  // The list ends before the first name that is no device.
  std::istringstream names(list);
  for (std::string name; std::getline(names >> std::ws, name, ',');) {
    const std::optional<int> device = FindDevice(name, devices);
    if (!device) break;
    settings.repeats_device |=
        std::count(settings.visible.begin(), settings.visible.end(), *device);
    settings.visible.push_back(*device);
  }
}

Settings ReadSettings() {
  Settings settings;
  ReadVisibleDevices(settings);
  settings.memory_bytes = NumberOr("CUDA_EMULATOR_MEMORY", int64_t{2} << 30);
  settings.architecture = NumberOr("CUDA_EMULATOR_ARCH", 90, 999);
  settings.driver_version =
      NumberOr("CUDA_EMULATOR_DRIVER", std::max(13000, CUDART_VERSION), 99999);
  settings.counts_folder = Variable("CUDA_EMULATOR_COUNTS");
  settings.checks_accesses = NumberOr("CUDA_EMULATOR_CHECK_ACCESSES", 1, 1) == 1;
  settings.protection_keys = NumberOr("CUDA_EMULATOR_PROTECTION_KEYS", 1, 1) == 1;

  if (const std::string order = Variable("CUDA_EMULATOR_ORDER"); order == "eager") {
    settings.order = Order::kEager;
  } else if (!order.empty() && order != "lazy") {
    settings.order = Order::kSeeded;
    settings.seed = Number("CUDA_EMULATOR_ORDER", order, INT64_MAX);
  }

  const std::string failure = Variable("CUDA_EMULATOR_FAIL");
  const size_t colon = failure.find(':');
  settings.failing_function = failure.substr(0, colon);
  if (colon != std::string::npos) {
    settings.failing_call = Number("CUDA_EMULATOR_FAIL", failure.substr(colon + 1), INT64_MAX);
  }
  return settings;
}

}  // namespace

const Settings& settings() {
  // Like all of the emulator's state it is never destroyed: a program's own statics may call later.
  static const Settings& settings = *new Settings(ReadSettings());
  return settings;
}

std::array<uint8_t, 16> UuidOf(int physical_device) {
  std::mt19937 random(physical_device);
  std::array<uint8_t, 16> uuid;
  for (uint8_t& byte : uuid) byte = static_cast<uint8_t>(random());
  return uuid;
}

}  // namespace peertrain::emulator
