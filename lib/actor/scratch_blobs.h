#pragma once

#include <cstdint>

#include "protocol/vault.h"

namespace peertrain {

inline constexpr int64_t kSnapshotMemoryBytes = 256 << 20;

// Makes blobs in memory while those that are alive come to at most `memory_bytes`. Others are files
// with no name, in $TMPDIR or /var/tmp, which the system keeps in memory too while it has room.
Vault::MakeBlob ScratchBlobs(int64_t memory_bytes = kSnapshotMemoryBytes);

}  // namespace peertrain
