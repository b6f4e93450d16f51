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

// Ascending pieces that hold the elements [begin, end) of a tensor, and the first element in them.
struct Cover {
  std::vector<Piece> pieces;
  int64_t start = 0;
};
Cover CoverOf(const ShardPlan& plan, int tensor, int64_t begin, int64_t end);

// Checks that pieces off the network lie in `owner`'s chunks.
absl::Status CheckPieces(const ShardPlan& plan, int owner, std::span<const Piece> pieces);
absl::Status CheckPayload(const Payload& payload, int64_t expected_bytes);

}  // namespace peertrain
