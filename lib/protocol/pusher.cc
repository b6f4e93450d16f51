#include "protocol/pusher.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/check.h"

namespace peertrain {
namespace {

// One to compute into while the other travels. A worker with one batch per update needs only one.
constexpr size_t kMostBuffers = 2;

}  // namespace

Pusher::Pusher(Context& context) : context_(context), routes_(context.layout.workers) {}

std::optional<int> Pusher::OwnerYetToSum(const Buffer& buffer) const {
  for (const int owner : context_.plan.owners()) {
    if (routes_[owner].summed <= buffer.batch) return owner;
  }
  return std::nullopt;
}

std::optional<int> Pusher::AwaitedOwner() const {
  return buffers_.size() < kMostBuffers ? std::nullopt : OwnerYetToSum(buffers_.front());
}

void Pusher::Begin(int64_t batch, RowSets rows) {
  PEERTRAIN_CHECK(!AwaitedOwner());
  const size_t tensors = context_.plan.tensors().size();
  if (buffers_.empty() || OwnerYetToSum(buffers_.front())) {
    buffers_.push_back({.gradients = context_.device.Allocate(context_.plan.model_extent()),
                        .packed = std::vector<DeviceFloats>(tensors),
                        .packed_capacity = std::vector<int64_t>(tensors)});
  } else {
    std::rotate(buffers_.begin(), buffers_.begin() + 1, buffers_.end());
  }
  buffers_.back().batch = batch;
  rows_ = std::move(rows);
  progress_.assign(tensors, Progress::kUntouched);
  sums_of_squares_.assign(tensors, 0);
  context_.device.BeginTask(
      std::span(buffers_.back().gradients.get(), context_.plan.model_extent()));
}

Region Pusher::RegionOf(int tensor) const {
  const TensorLayout& layout = context_.plan.tensors()[tensor];
  float* gradient = buffers_.back().gradients.get() + layout.model_offset;
  if (!layout.by_rows) return {gradient, layout.size()};
  return {gradient, std::ssize(rows_[tensor]) * layout.cols, rows_[tensor]};
}

float* Pusher::GradientOf(int tensor) {
  PEERTRAIN_CHECK(!pushed(tensor));
  const Region gradient = RegionOf(tensor);
  if (std::exchange(progress_[tensor], Progress::kOpen) == Progress::kUntouched) {
    context_.device.OpenGradient(gradient);
  }
  return gradient.data;
}

float* Pusher::RoomToPack(int tensor, int64_t size) {
  Buffer& buffer = buffers_.back();
  if (size > buffer.packed_capacity[tensor]) {
    // A GPU has reserved room for every row, once.
    const int64_t all = context_.plan.tensors()[tensor].size();
    buffer.packed_capacity[tensor] = context_.device.is_host() ? std::min(all, 2 * size) : all;
    buffer.packed[tensor] = context_.device.Allocate(buffer.packed_capacity[tensor]);
  }
  return buffer.packed[tensor].get();
}

void Pusher::Push(int tensor) {
  if (std::exchange(progress_[tensor], Progress::kPushed) != Progress::kOpen) return;
  const ShardPlan& plan = context_.plan;
  const Region gradient = RegionOf(tensor);
  float* packed = gradient.rows.empty() ? nullptr : RoomToPack(tensor, gradient.size);
  // The norm is taken over the whole tensor, so that it does not depend on the chunks.
  context_.device.PushGradient(gradient, packed, &sums_of_squares_[tensor]);

  float* values = packed != nullptr ? packed : gradient.data;
  for (Piece& piece : PiecesOf(plan, tensor, rows_[tensor])) {
    const int owner = plan.chunks()[piece.chunk].owner;
    const int64_t size = PieceSize(plan, piece);
    Route& route = routes_[owner];
    route.regions_filling.push_back({std::exchange(values, values + size), size});
    route.pieces_filling.push_back(std::move(piece));
    route.filling_size += size;
    ++route.pieces;
    if (2 * route.filling_size >= plan.limits().largest) Dispatch(owner);
  }
}

void Pusher::PushRest() {
  for (int tensor = 0; tensor < progress_.size(); ++tensor) Push(tensor);
  for (int rank = 0; rank < routes_.size(); ++rank) Dispatch(rank);
}

void Pusher::End(double loss, double weight) {
  const int64_t batch = buffers_.back().batch;
  Seal seal{.batch = batch,
            .version = context_.layout.VersionOf(batch),
            .weight = weight,
            .loss = loss,
            .finite = std::isfinite(loss)};
  for (const double sum_of_squares : sums_of_squares_) {
    seal.finite = seal.finite && std::isfinite(sum_of_squares);
    seal.clip.push_back(seal.finite ? context_.rule.ClipFactor(sum_of_squares) : 1.0f);
  }
  for (int rank = 0; rank < routes_.size(); ++rank) {
    seal.pieces = std::exchange(routes_[rank].pieces, 0);
    context_.outbox.Post(rank, seal);
  }
}

void Pusher::Grant(int owner, int64_t summed) {
  routes_[owner].summed = std::max(routes_[owner].summed, summed);
  SendWhatHasCredit(owner);
}

void Pusher::Dispatch(int owner) {
  Route& route = routes_[owner];
  if (route.pieces_filling.empty()) return;
  Payload payload;
  if (owner == context_.layout.rank) {
    payload.readable_in_place = true;
    for (const Region& run : route.regions_filling) payload.Append(run.data, run.size);
  } else {
    payload = Payload::Of(context_.device.ExportGradient(route.regions_filling));
  }
  const int64_t batch = buffers_.back().batch;
  route.awaiting_credit.push_back({batch, context_.layout.VersionOf(batch),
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
