// One checkpoint's file, as docs/checkpoint-format.md describes it.
#pragma once

#include <string>

#include "checkpoint/checkpoint_folder.h"

namespace peertrain::checkpoint {

// Reads all of it once, for the checksums. The message of an error says what is wrong with "it":
//   NotFound       there is no such file
//   Unimplemented  it is of a later format
//   DataLoss       it is damaged or cannot be read
absl::StatusOr<Checkpoint> ReadFile(const std::string& path);

// Creates and syncs it. The message of an error is the cause alone, and the caller
// deletes what a failure leaves.
absl::Status WriteFile(const std::string& path, const CheckpointHeader& header,
                       const CheckpointWriter::ReadFloats& read);

}  // namespace peertrain::checkpoint
