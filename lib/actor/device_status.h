#pragma once

#include <string>

#include "absl/status/status.h"
#include "device/device.h"

namespace peertrain {

inline absl::Status StatusOfDevice(const Device& device) {
  const std::string failure = device.failure();
  return failure.empty() ? absl::OkStatus() : absl::InternalError("on the GPU, " + failure);
}

}  // namespace peertrain
