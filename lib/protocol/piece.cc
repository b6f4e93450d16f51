#include "protocol/piece.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "absl/strings/str_cat.h"

namespace peertrain {

int64_t PieceSize(const ShardPlan& plan, const Piece& piece) {
  const Chunk& chunk = plan.chunks()[piece.chunk];
  return piece.rows.empty() ? chunk.size : static_cast<int64_t>(piece.rows.size()) * chunk.cols;
}

std::vector<Piece> PiecesOf(const ShardPlan& plan, int tensor, std::span<const uint32_t> rows) {
  const TensorLayout& layout = plan.tensors()[tensor];
  std::vector<Piece> pieces;
  auto row = rows.begin();
  for (uint32_t id = layout.first_chunk; id < layout.end_chunk; ++id) {
    Piece piece{.chunk = id};
    if (layout.by_rows) {
      const Chunk& chunk = plan.chunks()[id];
      const auto end = std::lower_bound(row, rows.end(), (chunk.start + chunk.size) / chunk.cols);
      if (row == end) continue;
      const auto first_row = static_cast<uint32_t>(chunk.start / chunk.cols);
      piece.rows.reserve(end - row);
      for (; row != end; ++row) piece.rows.push_back(*row - first_row);
    }
    pieces.push_back(std::move(piece));
  }
  return pieces;
}

Cover CoverOf(const ShardPlan& plan, int tensor, int64_t begin, int64_t end) {
  const TensorLayout& layout = plan.tensors()[tensor];
  if (layout.by_rows) {
    const int64_t first_row = begin / layout.cols;
    std::vector<uint32_t> rows(DivideUp(end, layout.cols) - first_row);
    std::iota(rows.begin(), rows.end(), static_cast<uint32_t>(first_row));
    return {PiecesOf(plan, tensor, rows), first_row * layout.cols};
  }
  Cover cover;
  for (uint32_t id = layout.first_chunk; id < layout.end_chunk; ++id) {
    const Chunk& chunk = plan.chunks()[id];
    if (chunk.start >= end || chunk.start + chunk.size <= begin) continue;
    if (cover.pieces.empty()) cover.start = chunk.start;
    cover.pieces.push_back({.chunk = id});
  }
  return cover;
}

absl::Status CheckPieces(const ShardPlan& plan, int owner, std::span<const Piece> pieces) {
  for (const Piece& piece : pieces) {
    if (piece.chunk >= plan.chunks().size() || plan.chunks()[piece.chunk].owner != owner) {
      return absl::InternalError(absl::StrCat("rank ", owner, " owns no chunk ", piece.chunk));
    }
    const Chunk& chunk = plan.chunks()[piece.chunk];
    const auto& rows = piece.rows;
    const int64_t row_count = chunk.cols > 0 ? chunk.size / chunk.cols : 0;
    if (std::adjacent_find(rows.begin(), rows.end(), std::greater_equal<>()) != rows.end() ||
        (!rows.empty() && rows.back() >= row_count)) {
      return absl::InternalError(
          absl::StrCat("rows of chunk ", piece.chunk, " are out of order or range"));
    }
  }
  return absl::OkStatus();
}

absl::Status CheckPayload(const Payload& payload, int64_t expected_bytes) {
  if (payload.bytes() == expected_bytes) return absl::OkStatus();
  return absl::InternalError(
      absl::StrCat("a payload has ", payload.bytes(), " bytes instead of ", expected_bytes));
}

}  // namespace peertrain
