#pragma once

#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace peertrain::trainer {

// Names a file that people take for vectors but that we do not read, and says what to do instead.
// `start` is its first bytes.
absl::Status RefuseForeignFormat(const std::string& path, std::string_view start);

}  // namespace peertrain::trainer
