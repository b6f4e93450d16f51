// Keeps conversions, so that a host makes each once and all its workers share the memory.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "vectors/conversion.h"

namespace peertrain::trainer {

// As ConvertVectors, through the user's cache, or else a folder in $TMPDIR, or else in this
// process's own memory. The last two add a warning.
absl::StatusOr<MappedVectors> MapCachedVectors(const std::string& source);

}  // namespace peertrain::trainer
