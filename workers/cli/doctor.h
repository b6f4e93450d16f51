#pragma once

#include <string>

#include "absl/status/status.h"

namespace peertrain::trainer {

// `peertrain doctor`: prints what this machine offers, and checks every kernel on the CPU and on
// each GPU of `gpus`, a list as in Placement (empty for all that there are). A machine without a
// GPU passes. InvalidArgument means a GPU that cannot be had, and Internal a kernel that is wrong.
absl::Status RunDoctor(const std::string& gpus);

}  // namespace peertrain::trainer
