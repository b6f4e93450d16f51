// The bytes of a checkpoint's header; docs/checkpoint-format.md lists them.
#pragma once

#include <bit>
#include <string>
#include <string_view>

#include "checkpoint/checkpoint_folder.h"

namespace peertrain::checkpoint {

static_assert(std::endian::native == std::endian::little, "numbers are copied as they lie");

// Says which counter no job can have.
absl::Status CheckHeader(const CheckpointHeader& header);

// Both leave `floats` to the file, which has it before the header.
std::string EncodeHeader(const CheckpointHeader& header);
absl::StatusOr<CheckpointHeader> ParseHeader(std::string_view bytes);

}  // namespace peertrain::checkpoint
