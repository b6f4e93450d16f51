#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace peertrain::trainer {

// Runs the program at command[0], without a shell, and returns what it wrote to descriptor 3,
// where nothing that it prints can get mixed in. If it fails, the error has its last printed line.
absl::StatusOr<std::string> RunForAnswer(const std::vector<std::string>& command,
                                         std::chrono::seconds timeout);

}  // namespace peertrain::trainer
