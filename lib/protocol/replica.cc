#include "protocol/replica.h"

#include <utility>

#include "base/check.h"
#include "base/status.h"

namespace peertrain {

Replica::Replica(Context& context)
    : context_(context),
      owners_(context.layout.workers),
      chunk_versions_(context.plan.chunks().size(), -1),
      awaited_(context.plan.chunks().size()) {
  for (const Chunk& chunk : context.plan.chunks()) {
    const bool pulled_by_rows = chunk.cols > 0 && chunk.owner != context.layout.rank;
    row_versions_.emplace_back(pulled_by_rows ? chunk.size / chunk.cols : 0, -1);
  }
}

void Replica::Request(int64_t version, const RowSets* rows) {
  PEERTRAIN_CHECK(!AwaitedOwner() && version >= requested_);
  const ShardPlan& plan = context_.plan;
  const bool is_new = std::exchange(requested_, version) != version;

  std::vector<Pull> pulls(context_.layout.workers, Pull{.version = version});
  const auto want = [&](Piece piece) {
    const int owner = plan.chunks()[piece.chunk].owner;
    if (owner == context_.layout.rank || !Claim(piece)) return;
    awaited_[piece.chunk] = true;
    ++owners_[owner].awaited_pieces;
    pulls[owner].pieces.push_back(std::move(piece));
  };
  if (rows == nullptr) {
    for (uint32_t id = 0; id < plan.chunks().size(); ++id) want({.chunk = id});
  } else {
    for (int tensor = 0; tensor < plan.tensors().size(); ++tensor) {
      for (Piece& piece : PiecesOf(plan, tensor, (*rows)[tensor])) want(std::move(piece));
    }
  }

  // Even an empty answer shows that the owner has reached the version, and so renews credit.
  for (const int owner : plan.owners()) {
    if (owner != context_.layout.rank && (is_new || !pulls[owner].pieces.empty())) {
      context_.outbox.Post(owner, std::move(pulls[owner]));
    }
  }
}

bool Replica::Claim(Piece& piece) {
  if (chunk_versions_[piece.chunk] == requested_) return false;
  if (piece.rows.empty()) {
    chunk_versions_[piece.chunk] = requested_;
    return true;
  }
  std::vector<int64_t>& versions = row_versions_[piece.chunk];
  std::erase_if(piece.rows, [&](uint32_t row) { return versions[row] == requested_; });
  for (const uint32_t row : piece.rows) versions[row] = requested_;
  return !piece.rows.empty();
}

absl::Status Replica::Receive(int from, Values values) {
  RETURN_IF_ERROR(CheckPieces(context_.plan, from, values.pieces, &values.payload));
  bool expected = values.version == requested_;
  for (const Piece& piece : values.pieces) expected = expected && awaited_[piece.chunk];
  if (!expected) {
    return absl::InternalError(
        absl::StrCat("values of version ", values.version, " were not asked for"));
  }

  for (const Piece& piece : values.pieces) awaited_[piece.chunk] = false;
  owners_[from].awaited_pieces -= static_cast<int>(values.pieces.size());
  owners_[from].version = values.version;
  if (pinned_ && values.version > *pinned_) {
    staged_.push_back(std::move(values));
  } else {
    Store(values);
  }
  return absl::OkStatus();
}

std::optional<int> Replica::AwaitedOwner() const {
  for (const int rank : context_.plan.owners()) {
    const OwnerState& owner = owners_[rank];
    if (rank != context_.layout.rank && (owner.version < requested_ || owner.awaited_pieces > 0)) {
      return rank;
    }
  }
  return std::nullopt;
}

void Replica::Unpin() {
  pinned_.reset();
  for (const Values& values : std::exchange(staged_, {})) Store(values);
}

void Replica::Store(const Values& values) {
  std::vector<Region> regions;
  regions.reserve(values.pieces.size());
  for (const Piece& piece : values.pieces) regions.push_back(context_.ValuesOf(piece));
  context_.device.Import(values.payload.parts, regions);
}

}  // namespace peertrain
