#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace peertrain::trainer {

// A config value from the command line.
struct Override {
  // "training.dropout"
  std::string path;
  // JSON, or else a string.
  std::string value;
};

// Removes `--a.b VALUE` and `--a.b=VALUE` from `arguments` and returns them in order. As in spaCy,
// `--a.b` with no value means true.
absl::StatusOr<std::vector<Override>> TakeOverrides(std::vector<std::string>& arguments);

}  // namespace peertrain::trainer
