#include "protocol/owner.h"

#include <algorithm>

#include "base/status.h"

namespace peertrain {

Owner::Owner(Context& context, std::span<const ParamSpec> params, uint64_t seed)
    : context_(context),
      inbox_(context),
      optimizer_state_(
          context.device.Allocate(context.own_shard().extent * context.rule.state_width())) {
  std::vector<float> initial;
  int64_t largest = 0;
  for (const uint32_t id : context.own_shard().chunks) {
    const Chunk& chunk = context.plan.chunks()[id];
    initial.assign(chunk.size, 0.0f);
    params[chunk.tensor].Initialize(seed, chunk.start, initial);
    context.device.CopyFromHost(std::as_bytes(std::span(initial)),
                                context.values.get() + chunk.model_offset);
    largest = std::max(largest, chunk.size);
  }
  chunk_sum_ = context.device.Allocate(largest);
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
  // Nobody waits for the credit or the memory of an update's last batches, so they are held and
  // summed within the optimizer's own pass over the shard.
  const int held_to_the_end = std::min(layout.credit, layout.workers);
  while (halted_.ok()) {
    const Seal* seal = inbox_.Complete(counted_);
    if (seal == nullptr) return;
    Count(*seal);
    if (!halted_.ok()) return;
    const int64_t batch = counted_++;
    const int64_t update_end = layout.FirstBatch(version_ + 1);
    if (batch < update_end - held_to_the_end) SumEarly(batch, update_end);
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

void Owner::SumEarly(int64_t batch, int64_t update_end) {
  const Shard& shard = context_.own_shard();
  if (!shard_sum_) shard_sum_ = context_.device.Allocate(shard.extent);
  for (const uint32_t id : shard.chunks) {
    const Chunk& chunk = context_.plan.chunks()[id];
    inbox_.AddTo(batch, chunk, shard_sum_.get() + chunk.shard_offset);
  }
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
    const UpdateRule& rule = context_.rule;
    const auto step = rule.Plan(++steps_, context_.layout.FirstBatch(version_), update_weight_);
    if (!step.ok()) {
      halted_ = step.status();
      return;
    }
    for (const uint32_t id : context_.own_shard().chunks) {
      const Chunk& chunk = context_.plan.chunks()[id];
      float* sum = shard_sum_ ? shard_sum_.get() + chunk.shard_offset : chunk_sum_.get();
      for (int64_t batch = summed_; batch < update_end; ++batch) inbox_.AddTo(batch, chunk, sum);
      rule.Apply(context_.device, *step, chunk.size, sum,
                 optimizer_state_.get() + chunk.shard_offset * rule.state_width(),
                 context_.values.get() + chunk.model_offset);
    }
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

// Whole chunks are sent from where they lie; rows are packed first.
void Owner::Answer(int to, Pull pull) {
  const ShardPlan& plan = context_.plan;
  int64_t packed_size = 0;
  for (const Piece& piece : pull.pieces) {
    if (!piece.rows.empty()) packed_size += PieceSize(plan, piece);
  }
  const std::shared_ptr<float[]> packed(new float[packed_size]);
  float* next_packed = packed.get();

  const Values empty{.version = version_, .payload = {.storage = packed}};
  Values values = empty;
  int64_t floats = 0;
  for (Piece& piece : pull.pieces) {
    const Chunk& chunk = plan.chunks()[piece.chunk];
    const int64_t size = PieceSize(plan, piece);
    if (floats > 0 && floats + size > plan.limits().largest) {
      context_.outbox.Post(to, std::exchange(values, empty));
      floats = 0;
    }
    const float* source = context_.values.get() + chunk.model_offset;
    if (!piece.rows.empty()) {
      context_.device.GatherRows(source, piece.rows, chunk.cols, next_packed);
      source = std::exchange(next_packed, next_packed + size);
    }
    values.payload.Append(source, size);
    values.pieces.push_back(std::move(piece));
    floats += size;
  }
  context_.outbox.Post(to, std::move(values));
}

}  // namespace peertrain
