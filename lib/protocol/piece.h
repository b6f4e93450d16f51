#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "protocol/payload.h"
#include "protocol/shard_plan.h"

namespace peertrain {

// A whole chunk, or some of its rows.
struct Piece {
  uint32_t chunk = 0;
  // Ascending, and counted from the chunk's first row. Empty means the whole chunk.
  std::vector<uint32_t> rows;
};

// For each tensor, the ascending rows that a batch uses. Empty for those that travel whole.
using RowSets = std::vector<std::vector<uint32_t>>;

// In floats.
int64_t PieceSize(const ShardPlan& plan, const Piece& piece);

// The pieces that hold `rows` of a tensor, or all of it if it travels whole.
std::vector<Piece> PiecesOf(const ShardPlan& plan, int tensor, std::span<const uint32_t> rows);

// Checks pieces off the network: they lie in `owner`'s chunks and, if there is a payload, fill it.
absl::Status CheckPieces(const ShardPlan& plan, int owner, std::span<const Piece> pieces,
                         const Payload* payload = nullptr);

}  // namespace peertrain
