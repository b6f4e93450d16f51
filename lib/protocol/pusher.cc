#include "protocol/pusher.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/check.h"

namespace peertrain {

Pusher::Pusher(Context& context) : context_(context), routes_(context.layout.workers) {
  if (context.layout.wire == Wire::kInt8 && context.layout.workers > 1) {
    residuals_ = context.device.Allocate(context.plan.model_extent());
  }
}

std::optional<int> Pusher::OwnerYetToSum(const Buffer& buffer) const {
  for (const int owner : context_.plan.owners()) {
    if (routes_[owner].summed <= buffer.batch) return owner;
  }
  return std::nullopt;
}

std::optional<int> Pusher::AwaitedOwner() const {
  if (buffers_.size() < context_.layout.most_gradient_buffers()) return std::nullopt;
  return OwnerYetToSum(buffers_.front());
}

void Pusher::Begin(int64_t batch, RowSets rows, const std::vector<int64_t>& versions) {
  PEERTRAIN_CHECK(!AwaitedOwner());
  const size_t tensors = context_.plan.tensors().size();
  if (buffers_.empty() || OwnerYetToSum(buffers_.front())) {
    buffers_.push_back({.gradients = context_.device.Allocate(context_.plan.model_extent()),
                        .packed = std::vector<GrowingBuffer>(tensors)});
  } else {
    std::rotate(buffers_.begin(), buffers_.begin() + 1, buffers_.end());
  }
  buffers_.back().batch = batch;
  rows_ = std::move(rows);
  progress_.assign(tensors, Progress::kUntouched);
  sums_of_squares_.assign(tensors, 0);
  for (int rank = 0; rank < routes_.size(); ++rank) routes_[rank].version = versions[rank];

  std::vector<Region> gradients = {{buffers_.back().gradients.get(), context_.plan.model_extent()}};
  for (int tensor = 0; tensor < tensors; ++tensor) {
    const TensorLayout& layout = context_.plan.tensors()[tensor];
    if (!layout.sparse) continue;
    const int64_t size = std::ssize(rows_[tensor]) * layout.cols;
    gradients.push_back({RoomToPack(tensor, size), size});
  }
  std::erase_if(gradients, [](const Region& region) { return region.size == 0; });
  context_.device.BeginTask(gradients);
}

Region Pusher::RegionOf(int tensor) const {
  const TensorLayout& layout = context_.plan.tensors()[tensor];
  const Buffer& buffer = buffers_.back();
  Region region{.data = layout.sparse ? buffer.packed[tensor].data()
                                      : buffer.gradients.get() + layout.model_offset,
                .size = layout.by_rows ? std::ssize(rows_[tensor]) * layout.cols : layout.size(),
                .encoding = context_.layout.GradientEncoding(layout.by_rows)};
  if (layout.by_rows && !layout.sparse) region.rows = rows_[tensor];
  return region;
}

float* Pusher::GradientOf(int tensor) {
  PEERTRAIN_CHECK(!pushed(tensor));
  const Region gradient = RegionOf(tensor);
  if (std::exchange(progress_[tensor], Progress::kOpen) == Progress::kUntouched) {
    context_.device.OpenGradient(gradient);
  }
  return gradient.data;
}

float* Pusher::GradientToFill(int tensor) {
  PEERTRAIN_CHECK(!pushed(tensor));
  progress_[tensor] = Progress::kOpen;
  return RegionOf(tensor).data;
}

float* Pusher::RoomToPack(int tensor, int64_t size) {
  const TensorLayout& layout = context_.plan.tensors()[tensor];
  // A GPU has reserved room for every row, once.
  const bool reserved = !context_.device.is_host() && !layout.sparse;
  return buffers_.back().packed[tensor].Reserve(context_.device, reserved ? layout.size() : size,
                                                layout.size());
}

void Pusher::Push(int tensor) {
  if (progress_[tensor] == Progress::kUntouched) progress_[tensor] = Progress::kPushedUntouched;
  if (pushed(tensor)) return;
  progress_[tensor] = Progress::kPushed;
  if (context_.plan.tensors()[tensor].frozen) return;
  const ShardPlan& plan = context_.plan;
  const Region gradient = RegionOf(tensor);
  float* packed = gradient.rows.empty() ? nullptr : RoomToPack(tensor, gradient.size);
  // The norm is taken over the whole tensor, so that it does not depend on the chunks.
  context_.device.PushGradient(gradient, packed, &sums_of_squares_[tensor]);

  float* values = packed != nullptr ? packed : gradient.data;
  for (Piece& piece : PiecesOf(plan, tensor, rows_[tensor])) {
    const Chunk& chunk = plan.chunks()[piece.chunk];
    const int owner = chunk.owner;
    const int64_t size = PieceSize(plan, piece);
    Route& route = routes_[owner];
    const bool feeds_back = gradient.encoding == Encoding::kInt8 && residuals_;
    route.regions_filling.push_back(
        {.data = std::exchange(values, values + size),
         .size = size,
         .encoding = gradient.encoding,
         .residual = feeds_back ? residuals_.get() + chunk.model_offset : nullptr});
    route.pieces_filling.push_back(std::move(piece));
    route.filling_size += size;
    ++route.pieces;
    if (2 * route.filling_size >= plan.limits().largest) CloseMessage(owner);
  }
}

void Pusher::PushRemaining() {
  for (int tensor = 0; tensor < progress_.size(); ++tensor) Push(tensor);
  for (int rank = 0; rank < routes_.size(); ++rank) CloseMessage(rank);
}

void Pusher::End(const BatchOutcome& outcome) {
  const auto is_finite = [](double value) { return std::isfinite(value); };
  const bool finite = is_finite(outcome.loss) &&
                      std::all_of(sums_of_squares_.begin(), sums_of_squares_.end(), is_finite);
  Seal seal{.batch = buffers_.back().batch,
            .weight = outcome.weight,
            .loss = outcome.loss,
            .finite = finite,
            .clip = finite ? context_.rule.ClipFactors(sums_of_squares_)
                           : std::vector<float>(sums_of_squares_.size(), 1.0f),
            .batches = outcome.batches,
            .skipped = outcome.skipped,
            .snapshot = outcome.snapshot,
            .tunings = outcome.tunings};
  for (uint32_t tensor = 0; context_.rule.skips_unused() && tensor < progress_.size(); ++tensor) {
    const bool trained = !context_.plan.tensors()[tensor].frozen;
    if (trained && progress_[tensor] == Progress::kPushedUntouched) seal.unused.push_back(tensor);
  }
  for (int rank = 0; rank < routes_.size(); ++rank) {
    seal.version = routes_[rank].version;
    seal.pieces = std::exchange(routes_[rank].pieces, 0);
    context_.outbox.Post(rank, seal);
  }
}

void Pusher::Grant(int owner, int64_t summed) {
  routes_[owner].summed = std::max(routes_[owner].summed, summed);
  SendWhatHasCredit(owner);
}

void Pusher::CloseMessage(int owner) {
  Route& route = routes_[owner];
  if (route.pieces_filling.empty()) return;
  Payload payload;
  if (owner == context_.layout.rank) {
    payload.readable_in_place = true;
    for (const Region& run : route.regions_filling) payload.Append(run.data, run.size);
  } else {
    payload = Payload::Of(context_.device.ExportGradient(route.regions_filling));
  }
  route.awaiting_credit.push_back({buffers_.back().batch, route.version,
                                   std::exchange(route.pieces_filling, {}), std::move(payload)});
  route.regions_filling.clear();
  route.filling_size = 0;
  SendWhatHasCredit(owner);
}

void Pusher::SendWhatHasCredit(int owner) {
  Route& route = routes_[owner];
  auto& queue = route.awaiting_credit;
  while (!queue.empty() && queue.front().batch - context_.layout.credit < route.summed) {
    context_.outbox.Post(owner, std::move(queue.front()));
    queue.pop_front();
  }
}

}  // namespace peertrain
