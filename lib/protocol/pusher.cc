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
  seal_ = {.batch = batch,
           .version = context_.layout.VersionOf(batch),
           .clip = std::vector<float>(tensors, 1.0f)};
}

float* Pusher::GradientOf(int tensor) {
  PEERTRAIN_CHECK(!pushed(tensor));
  const TensorLayout& layout = context_.plan.tensors()[tensor];
  float* gradient = buffers_.back().gradients.get() + layout.model_offset;
  if (std::exchange(progress_[tensor], Progress::kOpen) == Progress::kUntouched) {
    if (layout.by_rows) {
      context_.device.ZeroRows(rows_[tensor], layout.cols, gradient);
    } else {
      context_.device.Zero(gradient, layout.size());
    }
  }
  return gradient;
}

const float* Pusher::PackRows(int tensor) {
  const TensorLayout& layout = context_.plan.tensors()[tensor];
  Buffer& buffer = buffers_.back();
  const int64_t size = static_cast<int64_t>(rows_[tensor].size()) * layout.cols;
  if (size > buffer.packed_capacity[tensor]) {
    buffer.packed_capacity[tensor] = std::min(layout.size(), 2 * size);
    buffer.packed[tensor] = context_.device.Allocate(buffer.packed_capacity[tensor]);
  }
  context_.device.GatherRows(buffer.gradients.get() + layout.model_offset, rows_[tensor],
                             layout.cols, buffer.packed[tensor].get());
  return buffer.packed[tensor].get();
}

void Pusher::Push(int tensor) {
  if (std::exchange(progress_[tensor], Progress::kPushed) != Progress::kOpen) return;
  const ShardPlan& plan = context_.plan;
  const TensorLayout& layout = plan.tensors()[tensor];
  const float* values =
      layout.by_rows ? PackRows(tensor) : buffers_.back().gradients.get() + layout.model_offset;
  const int64_t rows = layout.by_rows ? static_cast<int64_t>(rows_[tensor].size()) : layout.rows;

  // Taken over the whole tensor, so that it does not depend on the chunks.
  const double sum_of_squares = context_.device.SumOfSquares(values, rows * layout.cols);
  seal_.finite = seal_.finite && std::isfinite(sum_of_squares);
  if (!seal_.finite) return;
  seal_.clip[tensor] = context_.rule.ClipFactor(sum_of_squares);

  for (Piece& piece : PiecesOf(plan, tensor, rows_[tensor])) {
    const int owner = plan.chunks()[piece.chunk].owner;
    const int64_t size = PieceSize(plan, piece);
    Route& route = routes_[owner];
    route.filling.payload.Append(std::exchange(values, values + size), size);
    route.filling.pieces.push_back(std::move(piece));
    route.filling_size += size;
    ++route.pieces;
    if (2 * route.filling_size >= plan.limits().largest) Dispatch(owner);
  }
}

void Pusher::End(double loss, double weight) {
  for (int tensor = 0; tensor < progress_.size(); ++tensor) Push(tensor);
  seal_.loss = loss;
  seal_.weight = weight;
  seal_.finite = seal_.finite && std::isfinite(loss);
  for (int rank = 0; rank < routes_.size(); ++rank) {
    Dispatch(rank);
    seal_.pieces = std::exchange(routes_[rank].pieces, 0);
    context_.outbox.Post(rank, seal_);
  }
}

void Pusher::Grant(int owner, int64_t summed) {
  routes_[owner].summed = std::max(routes_[owner].summed, summed);
  SendWhatHasCredit(owner);
}

void Pusher::Dispatch(int owner) {
  Route& route = routes_[owner];
  if (route.filling.pieces.empty()) return;
  route.filling.batch = seal_.batch;
  route.filling.version = seal_.version;
  route.filling.payload.readable_in_place = true;
  route.awaiting_credit.push_back(std::exchange(route.filling, {}));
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
