#pragma once

#include "absl/status/status.h"

namespace peertrain::server {

// Runs one host's workers for the launcher at the other end of stdin and stdout, and kills them
// when that launcher hangs up or falls silent. Takes over the process, as Launch does.
absl::Status RunAgent();

}  // namespace peertrain::server
