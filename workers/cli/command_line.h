#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"

namespace peertrain::trainer {

// `arguments` are without the program's name.
absl::Status RunCommandLine(const std::vector<std::string>& arguments);

}  // namespace peertrain::trainer
