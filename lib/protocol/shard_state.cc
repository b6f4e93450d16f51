#include "protocol/shard_state.h"

#include <algorithm>
#include <utility>

#include "base/status.h"

namespace peertrain {
namespace {

void UniteRows(std::span<const Addend> addends, std::vector<uint32_t>& rows) {
  rows.clear();
  for (const Addend& addend : addends) {
    const auto added = rows.insert(rows.end(), addend.rows.begin(), addend.rows.end());
    std::inplace_merge(rows.begin(), added, rows.end());
    rows.erase(std::unique(rows.begin(), rows.end()), rows.end());
  }
}

}  // namespace

ShardMemory::ShardMemory(const JobLayout& layout, const ShardPlan& plan, const UpdateRule& rule) {
  const Shard& shard = plan.shard(layout.rank);
  places.reserve(shard.chunks.size());
  for (const uint32_t id : shard.chunks) {
    const Chunk& chunk = plan.chunks()[id];
    const int64_t padded = RoundUp(chunk.size, kCacheLine);
    Place place{.group = rule.GroupOf(chunk.tensor), .state = state};
    if (chunk.sparse || !layout.steps_in_place()) {
      place.values = std::exchange(values, values + padded);
    }
    if (!plan.tensors()[chunk.tensor].frozen) state += padded * rule.state_width(place.group);
    places.push_back(place);
  }
  if (rule.average_decay()) averages = shard.extent;
}

ShardState::ShardState(Context& context)
    : context_(context),
      memory_(context.layout, context.plan, context.rule),
      values_(context.device.Allocate(memory_.values)),
      state_(context.device.Allocate(memory_.state)),
      averages_(context.device.Allocate(memory_.averages)),
      terms_(memory_.places.size()),
      steps_(context.layout.start.steps),
      touched_rows_(memory_.places.size()) {}

float* ShardState::ValuesOf(const Chunk& chunk) const {
  const int64_t offset = memory_.places[chunk.slot].values;
  return offset < 0 ? context_.values.get() + chunk.model_offset : values_.get() + offset;
}

float* ShardState::AveragesOf(const Chunk& chunk) const {
  return memory_.averages > 0 && !chunk.sparse ? averages_.get() + chunk.shard_offset : nullptr;
}

void ShardState::Assign(const Chunk& chunk, int64_t offset, std::span<const float> values) {
  context_.Write(values, ValuesOf(chunk) + offset);
  if (float* averages = AveragesOf(chunk)) context_.Write(values, averages + offset);
}

Region ShardState::RegionOf(const Piece& piece, bool averages, Encoding encoding) const {
  const Chunk& chunk = context_.plan.chunks()[piece.chunk];
  float* data = averages ? AveragesOf(chunk) : nullptr;
  return {data != nullptr ? data : ValuesOf(chunk), PieceSize(context_.plan, piece), piece.rows,
          encoding};
}

std::vector<std::span<float>> ShardState::Arrays() const {
  std::vector<std::span<float>> arrays;
  for (const uint32_t id : context_.own_shard().chunks) {
    const Chunk& chunk = context_.plan.chunks()[id];
    const ShardMemory::Place& place = memory_.places[chunk.slot];
    arrays.emplace_back(ValuesOf(chunk), chunk.size);
    if (context_.plan.tensors()[chunk.tensor].frozen) continue;
    arrays.emplace_back(state_.get() + place.state,
                        chunk.size * context_.rule.state_width(place.group));
    if (float* averages = AveragesOf(chunk)) arrays.emplace_back(averages, chunk.size);
  }
  return arrays;
}

void ShardState::Add(SealedBatch batch) {
  const Seal& seal = batch.seal;
  if (seal.weight == 0) return;
  weight_ += seal.weight;
  for (HeldPiece& held : batch.pieces) {
    const Chunk& chunk = context_.plan.chunks()[held.piece.chunk];
    terms_[chunk.slot].push_back(
        {std::move(held), static_cast<float>(seal.weight * seal.clip[chunk.tensor])});
  }
}

template <typename Wanted>
std::span<const ChunkWork> ShardState::WorkOn(const Wanted& wanted) {
  work_.clear();
  addends_.clear();
  size_t terms = 0;
  for (const std::vector<Term>& of_chunk : terms_) terms += of_chunk.size();
  // The work points into the addends, so they must not move.
  addends_.reserve(terms);
  for (const uint32_t id : context_.own_shard().chunks) {
    const Chunk& chunk = context_.plan.chunks()[id];
    if (!wanted(chunk) || (chunk.sparse && terms_[chunk.slot].empty())) continue;
    for (const auto& [held, scale] : terms_[chunk.slot]) {
      addends_.push_back({held.values, held.piece.rows, scale});
    }
    const auto addends = std::span(addends_).last(terms_[chunk.slot].size());
    if (chunk.sparse) UniteRows(addends, touched_rows_[chunk.slot]);
    work_.push_back({.size = chunk.size,
                     .cols = chunk.cols,
                     .addends = addends,
                     .sum = sum_ && !chunk.sparse ? sum_.get() + chunk.shard_offset : nullptr,
                     .state = state_.get() + memory_.places[chunk.slot].state,
                     .values = ValuesOf(chunk),
                     .average = AveragesOf(chunk),
                     .rows = touched_rows_[chunk.slot],
                     .tensor = chunk.tensor,
                     .start = chunk.start});
  }
  return work_;
}

void ShardState::ReserveSum() {
  const int64_t extent = context_.own_shard().extent;
  if (!sum_ && extent > 0) sum_ = context_.device.Allocate(extent);
}

void ShardState::Fold() {
  ReserveSum();
  const auto due = [&](const Chunk& chunk) { return !chunk.sparse && !terms_[chunk.slot].empty(); };
  if (const auto work = WorkOn(due); !work.empty()) context_.device.Accumulate(work);
  for (const uint32_t id : context_.own_shard().chunks) {
    const Chunk& chunk = context_.plan.chunks()[id];
    if (!chunk.sparse) terms_[chunk.slot].clear();
  }
}

SquareSum ShardState::MeasureMean() {
  return context_.device.Measure(static_cast<float>(1 / weight_),
                                 WorkOn([](const Chunk&) { return true; }));
}

absl::Status ShardState::Step(int64_t first_batch, double clip) {
  if (weight_ == 0) return absl::OkStatus();
  const UpdateRule& rule = context_.rule;
  // All groups are planned first, so that a bad rate leaves no update half done.
  std::vector<StepRule> plans(rule.groups());
  for (int group = 0; group < rule.groups(); ++group) {
    ASSIGN_OR_RETURN(plans[group], rule.Plan(group, steps_ + 1, first_batch, clip / weight_));
  }
  for (int group = 0; group < rule.groups(); ++group) {
    if (rule.is_custom(group) && !context_.device.is_host()) ReserveSum();
    const auto work =
        WorkOn([&](const Chunk& chunk) { return memory_.places[chunk.slot].group == group; });
    if (!work.empty()) context_.device.Step(plans[group], work);
  }
  for (std::vector<Term>& of_chunk : terms_) of_chunk.clear();
  weight_ = 0;
  ++steps_;
  return absl::OkStatus();
}

}  // namespace peertrain
