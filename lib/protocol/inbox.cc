#include "protocol/inbox.h"

#include <algorithm>
#include <cmath>

#include "base/status.h"

namespace peertrain {

absl::Status Inbox::CheckSender(int from, int64_t batch) const {
  const JobLayout& layout = context_.layout;
  if (batch >= 0 && batch < layout.batches && layout.WorkerOf(batch) == from) {
    return absl::OkStatus();
  }
  return absl::InternalError(absl::StrCat("batch ", batch, " is not the sender's"));
}

bool Inbox::DropIfLate(int64_t batch, int64_t version, int64_t summed) {
  if (version != context_.layout.VersionOf(batch)) {
    ++stale_;
    return true;
  }
  if (batch < summed) ++duplicates_;
  return batch < summed;
}

absl::Status Inbox::Add(int from, Gradient gradient, int64_t summed) {
  const ShardPlan& plan = context_.plan;
  RETURN_IF_ERROR(CheckSender(from, gradient.batch));
  RETURN_IF_ERROR(CheckPieces(plan, context_.layout.rank, gradient.pieces, &gradient.payload));
  if (DropIfLate(gradient.batch, gradient.version, summed)) return absl::OkStatus();
  if (gradient.batch >= summed + context_.layout.credit) {
    return absl::InternalError(absl::StrCat("batch ", gradient.batch, " has no credit yet"));
  }

  HeldBatch& held = batches_[gradient.batch];
  held.pieces.resize(context_.own_shard().chunks.size());
  if (std::any_of(gradient.pieces.begin(), gradient.pieces.end(), [&](const Piece& piece) {
        return held.pieces[plan.chunks()[piece.chunk].slot].values != nullptr;
      })) {
    ++duplicates_;
    return absl::OkStatus();
  }

  // A GPU cannot read the shared memory that a peer's gradient arrives in.
  const bool in_place = gradient.payload.readable_in_place &&
                        (from == context_.layout.rank || context_.device.is_host());
  PayloadReader reader(gradient.payload);
  std::vector<Region> copies;
  for (Piece& piece : gradient.pieces) {
    const Chunk& chunk = plan.chunks()[piece.chunk];
    HeldPiece& target = held.pieces[chunk.slot];
    const int64_t size = PieceSize(plan, piece);
    if (in_place) {
      target.values = reader.View(size);
      target.storage = gradient.payload.storage;
    } else {
      if (!held.buffer) held.buffer = TakeBuffer();
      float* copy = held.buffer.get() + chunk.shard_offset;
      copies.push_back({copy, size});
      target.values = copy;
    }
    target.rows = std::move(piece.rows);
    ++held.piece_count;
  }
  if (!in_place) context_.device.Import(gradient.payload.parts, copies);
  return absl::OkStatus();
}

absl::Status Inbox::Add(int from, Seal seal, int64_t summed) {
  RETURN_IF_ERROR(CheckSender(from, seal.batch));
  if (seal.clip.size() != context_.plan.tensors().size() ||
      seal.pieces > context_.own_shard().chunks.size() || !std::isfinite(seal.weight) ||
      seal.weight < 0) {
    return absl::InternalError(absl::StrCat("the seal of batch ", seal.batch, " is malformed"));
  }
  if (DropIfLate(seal.batch, seal.version, summed)) return absl::OkStatus();
  std::optional<Seal>& held = batches_[seal.batch].seal;
  if (held) {
    ++duplicates_;
  } else {
    held = std::move(seal);
  }
  return absl::OkStatus();
}

const Seal* Inbox::Complete(int64_t batch) const {
  const auto found = batches_.find(batch);
  if (found == batches_.end()) return nullptr;
  const HeldBatch& held = found->second;
  return held.seal && held.piece_count >= held.seal->pieces ? &*held.seal : nullptr;
}

std::optional<Addend> Inbox::AddendOf(int64_t batch, const Chunk& chunk) const {
  const HeldBatch& held = batches_.at(batch);
  const Seal& seal = *Complete(batch);
  if (!seal.finite || seal.weight == 0 || held.pieces.empty()) return std::nullopt;
  const HeldPiece& piece = held.pieces[chunk.slot];
  if (piece.values == nullptr) return std::nullopt;
  return Addend{piece.values, piece.rows,
                static_cast<float>(seal.weight * seal.clip[chunk.tensor])};
}

void Inbox::Release(int64_t batch) {
  auto released = batches_.extract(batch);
  if (released.mapped().buffer) spare_buffers_.push_back(std::move(released.mapped().buffer));
}

DeviceFloats Inbox::TakeBuffer() {
  if (spare_buffers_.empty()) {
    ++buffers_;
    return context_.device.Allocate(context_.own_shard().extent);
  }
  DeviceFloats buffer = std::move(spare_buffers_.back());
  spare_buffers_.pop_back();
  return buffer;
}

}  // namespace peertrain
