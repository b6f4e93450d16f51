#include "protocol/owner.h"

#include "base/status.h"

namespace peertrain {

Owner::Owner(Context& context, std::span<const ParamSpec> params, uint64_t seed)
    : context_(context),
      inbox_(context),
      optimizer_state_(
          context.device.Allocate(context.own_shard().extent * context.rule.state_width())) {
  std::vector<float> initial;
  for (const uint32_t id : context.own_shard().chunks) {
    const Chunk& chunk = context.plan.chunks()[id];
    initial.assign(chunk.size, 0.0f);
    params[chunk.tensor].Initialize(seed, chunk.start, initial);
    const Region region = context.ValuesOf({.chunk = id});
    context.device.Import({std::as_bytes(std::span(initial))}, {&region, 1});
  }
}

absl::Status Owner::Receive(int from, Gradient gradient) {
  RETURN_IF_ERROR(inbox_.Add(from, std::move(gradient), summed_));
  Advance();
  return absl::OkStatus();
}

absl::Status Owner::Receive(int from, Seal seal) {
  RETURN_IF_ERROR(inbox_.Add(from, std::move(seal), summed_));
  Advance();
  return absl::OkStatus();
}

absl::Status Owner::Receive(int from, Pull pull) {
  RETURN_IF_ERROR(CheckPieces(context_.plan, context_.layout.rank, pull.pieces));
  if (pull.version < version_) {
    return absl::InternalError(
        absl::StrCat("version ", pull.version, " was pulled, but the owner is at ", version_));
  }
  if (pull.version == version_) {
    Answer(from, std::move(pull));
  } else {
    waiting_pulls_.emplace_back(from, std::move(pull));
  }
  return absl::OkStatus();
}

std::optional<int64_t> Owner::AwaitedBatch() const {
  if (counted_ == context_.layout.batches) return std::nullopt;
  return counted_;
}

void Owner::Advance() {
  const JobLayout& layout = context_.layout;
  while (halted_.ok()) {
    const Seal* seal = inbox_.Complete(counted_);
    if (seal == nullptr) return;
    Count(*seal);
    if (!halted_.ok()) return;
    const int64_t batch = counted_++;
    const int64_t update_end = layout.FirstBatch(version_ + 1);
    if (batch < update_end - layout.held_to_the_end()) SumEarly(batch, update_end);
    if (counted_ == update_end) FinishUpdate(update_end);
  }
}

void Owner::Count(const Seal& seal) {
  ++running_stats_.batches;
  if (seal.finite) {
    ++running_stats_.gradients_used;
    running_stats_.loss += seal.loss;
    update_weight_ += seal.weight;
    nonfinite_run_ = 0;
    return;
  }
  ++running_stats_.gradients_nonfinite;
  if (++nonfinite_run_ == context_.layout.max_nonfinite_run) {
    stats_ = running_stats_;
    halted_ = absl::OutOfRangeError(
        absl::StrCat(nonfinite_run_, " batches in a row, up to batch ", seal.batch,
                     ", had a non-finite loss or gradient; try a lower learning rate"));
  }
}

std::span<const ChunkWork> Owner::WorkUpTo(int64_t end) {
  const Shard& shard = context_.own_shard();
  work_.clear();
  addends_.clear();
  // The work points into the addends, so they must not move.
  addends_.reserve(shard.chunks.size() * (end - summed_));
  for (const uint32_t id : shard.chunks) {
    const Chunk& chunk = context_.plan.chunks()[id];
    const size_t first = addends_.size();
    for (int64_t batch = summed_; batch < end; ++batch) {
      if (const auto addend = inbox_.AddendOf(batch, chunk)) addends_.push_back(*addend);
    }
    work_.push_back(
        {.size = chunk.size,
         .cols = chunk.cols,
         .addends = std::span(addends_).subspan(first),
         .sum = shard_sum_ ? shard_sum_.get() + chunk.shard_offset : nullptr,
         .state = optimizer_state_.get() + chunk.shard_offset * context_.rule.state_width(),
         .values = context_.values.get() + chunk.model_offset});
  }
  return work_;
}

void Owner::SumEarly(int64_t batch, int64_t update_end) {
  const Shard& shard = context_.own_shard();
  if (!shard_sum_) shard_sum_ = context_.device.Allocate(shard.extent);
  context_.device.Accumulate(WorkUpTo(batch + 1));
  inbox_.Release(summed_++);
  if (shard.chunks.empty()) return;

  // Two workers can be waiting for this: the one whose memory is now free, and the one whose batch
  // now has credit.
  const JobLayout& layout = context_.layout;
  const int sender = layout.WorkerOf(batch);
  const int admitted = layout.WorkerOf(batch + layout.credit);
  context_.outbox.Post(sender, Credit{summed_});
  if (admitted != sender && batch + layout.credit < update_end) {
    context_.outbox.Post(admitted, Credit{summed_});
  }
}

void Owner::FinishUpdate(int64_t update_end) {
  if (update_weight_ > 0) {
    const auto step =
        context_.rule.Plan(++steps_, context_.layout.FirstBatch(version_), update_weight_);
    if (!step.ok()) {
      halted_ = step.status();
      return;
    }
    context_.device.Step(*step, WorkUpTo(update_end));
  }
  while (summed_ < update_end) inbox_.Release(summed_++);
  update_weight_ = 0;
  stats_ = running_stats_;
  ++version_;

  for (auto& [from, pull] : std::exchange(waiting_pulls_, {})) {
    if (pull.version == version_) {
      Answer(from, std::move(pull));
    } else {
      waiting_pulls_.emplace_back(from, std::move(pull));
    }
  }
}

void Owner::Answer(int to, Pull pull) {
  std::vector<Piece> pieces;
  int64_t floats = 0;
  const auto post = [&] {
    std::vector<Region> regions;
    regions.reserve(pieces.size());
    for (const Piece& piece : pieces) regions.push_back(context_.ValuesOf(piece));
    Payload payload = Payload::Of(context_.device.ExportValues(regions));
    context_.outbox.Post(to, Values{version_, std::exchange(pieces, {}), std::move(payload)});
    floats = 0;
  };
  for (Piece& piece : pull.pieces) {
    const int64_t size = PieceSize(context_.plan, piece);
    if (floats > 0 && floats + size > context_.plan.limits().largest) post();
    pieces.push_back(std::move(piece));
    floats += size;
  }
  post();
}

}  // namespace peertrain
