#pragma once

#include "absl/status/status.h"

namespace peertrain::server {

// One worker's part in the self-check. It uses the library as any other program would, and rank 0
// prints what it finds. An error says which check failed.
absl::Status RunSelfCheckWorker();

}  // namespace peertrain::server
