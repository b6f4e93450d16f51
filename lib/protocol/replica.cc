#include "protocol/replica.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/status.h"

namespace peertrain {
namespace {

// The owner's whole chunks for which wanted(chunk) holds.
template <typename Wanted>
std::shared_ptr<const Order> OrderOf(const ShardPlan& plan, int owner, int64_t pause,
                                     const Wanted& wanted) {
  Order order{.pause = pause};
  for (const uint32_t id : plan.shard(owner).chunks) {
    if (wanted(plan.chunks()[id])) order.pieces.push_back({.chunk = id});
  }
  return std::make_shared<const Order>(std::move(order));
}

}  // namespace

Replica::Replica(Context& context, const ShardState& own)
    : context_(context),
      own_(own),
      peers_(context.plan.owners()),
      whole_(SubscribeToAll(context, Feed::kWhole)),
      rows_(SubscribeToAll(context, Feed::kRows)),
      whole_orders_(context.layout.workers),
      tables_(context.plan.tensors().size()),
      table_floats_(tables_.size()),
      versions_(context.layout.workers) {
  std::erase(peers_, context.layout.rank);
  for (int rank = 0; rank < context.layout.workers; ++rank) {
    // This worker's own tables with row_transport are copied whole, which costs less than a step.
    const bool is_own = rank == context.layout.rank;
    whole_orders_[rank] = OrderOf(context.plan, rank, 0, [&](const Chunk& chunk) {
      return is_own ? !chunk.sparse : chunk.cols == 0;
    });
    whole_[rank].Reset(whole_orders_[rank]);
  }
}

void Replica::Request(int64_t version, const RowSets& rows) {
  const ShardPlan& plan = context_.plan;
  required_version_ = version;
  std::map<int, Order> orders;
  for (int tensor = 0; tensor < plan.tensors().size(); ++tensor) {
    const TensorLayout& layout = plan.tensors()[tensor];
    if (!layout.by_rows || rows[tensor].empty()) continue;
    int64_t floats = 0;
    for (Piece& piece : PiecesOf(plan, tensor, rows[tensor])) {
      const int owner = plan.chunks()[piece.chunk].owner;
      if (owner == context_.layout.rank && !layout.sparse) continue;
      orders[owner].places.push_back(std::exchange(floats, floats + PieceSize(plan, piece)));
      orders[owner].pieces.push_back(std::move(piece));
    }
    table_floats_[tensor] = floats;
  }
  for (Subscription& subscription : rows_) subscription.Reset(nullptr);
  for (auto& [owner, order] : orders) {
    rows_[owner].Reset(std::make_shared<const Order>(std::move(order)));
  }
  // Even an empty answer shows that the owner has reached the version, and so renews credit.
  for (const int owner : peers_) {
    Follow(whole_[owner]);
    Follow(rows_[owner]);
  }
}

void Replica::RequestAll(int64_t pause) {
  for_pause_ = true;
  required_version_ = 0;
  for (int rank = 0; rank < context_.layout.workers; ++rank) {
    rows_[rank].Reset(nullptr);
    whole_[rank].Reset(
        OrderOf(context_.plan, rank, pause, [](const Chunk& chunk) { return !chunk.sparse; }));
  }
  for (const int owner : peers_) whole_[owner].Ask(0);
}

void Replica::Follow(Subscription& subscription) const {
  if (subscription.order() == nullptr || subscription.waiting() || for_pause_) return;
  if (subscription.version() < required_version_ || context_.layout.steps_early()) {
    subscription.Ask(std::max(required_version_, subscription.version() + 1));
  }
}

absl::Status Replica::Receive(int from, Values values) {
  Subscription& subscription = (values.feed == Feed::kWhole ? whole_ : rows_)[from];
  RETURN_IF_ERROR(subscription.Receive(std::move(values)));
  // Nothing newer can come before the task that it is for, so it need not wait in staging.
  if (!pinned_ && !context_.layout.steps_early()) {
    Store(subscription, subscription.TakeWhole());
    Store(subscription, subscription.TakeArriving());
  }
  Follow(subscription);
  return absl::OkStatus();
}

std::optional<int> Replica::AwaitedOwner() const {
  for (const int owner : peers_) {
    for (const Subscription* each : {&whole_[owner], &rows_[owner]}) {
      if (each->order() != nullptr && each->version() < required_version_) return owner;
    }
  }
  return std::nullopt;
}

std::optional<int> Replica::OwnerYetToAnswer() const {
  if (context_.layout.steps_early()) return std::nullopt;
  for (const int owner : peers_) {
    if (whole_[owner].waiting()) return owner;
  }
  return std::nullopt;
}

void Replica::Pin(int64_t own_version) {
  pinned_ = true;
  const int rank = context_.layout.rank;
  // A rank that owns nothing is told the oldest version that it accepts.
  std::fill(versions_.begin(), versions_.end(), required_version_);
  versions_[rank] = own_version;
  for (const int owner : peers_) {
    versions_[owner] = whole_[owner].version();
    Store(whole_[owner], whole_[owner].TakeWhole());
    if (rows_[owner].order() == nullptr) continue;
    versions_[owner] = std::min(versions_[owner], rows_[owner].version());
    Store(rows_[owner], rows_[owner].TakeWhole());
    rows_[owner].Reset(nullptr);
  }
  if (!context_.layout.steps_in_place() && (own_version != own_version_ || for_pause_)) {
    CopyOwn(*whole_[rank].order(), whole_[rank].encoding());
    own_version_ = own_version;
  }
  if (rows_[rank].order() != nullptr) CopyOwn(*rows_[rank].order(), rows_[rank].encoding());
  rows_[rank].Reset(nullptr);
}

void Replica::EndPause() {
  pinned_ = for_pause_ = false;
  // Batches compute on rounded values, whether or not a pause came before them.
  const bool serves_batches = context_.layout.wire == Wire::kFp32;
  for (int rank = 0; rank < context_.layout.workers; ++rank) {
    whole_[rank].Reset(whole_orders_[rank], serves_batches ? whole_[rank].version() : -1);
  }
  if (!serves_batches) own_version_ = -1;
}

const float* Replica::ValuesOf(int tensor) const {
  const TensorLayout& layout = context_.plan.tensors()[tensor];
  return layout.sparse ? tables_[tensor].data() : context_.values.get() + layout.model_offset;
}

Region Replica::PlaceOf(const Order& order, size_t piece, Encoding encoding) {
  const Chunk& chunk = context_.plan.chunks()[order.pieces[piece].chunk];
  Region region;
  if (chunk.sparse) {
    float* table = tables_[chunk.tensor].Reserve(context_.device, table_floats_[chunk.tensor],
                                                 context_.plan.tensors()[chunk.tensor].size());
    region = {table + order.places[piece], PieceSize(context_.plan, order.pieces[piece])};
  } else {
    region = context_.ValuesOf(order.pieces[piece]);
  }
  region.encoding = encoding;
  return region;
}

void Replica::Store(const Subscription& subscription, const std::vector<Values>& messages) {
  for (const Values& values : messages) {
    std::vector<Region> regions(values.pieces);
    for (size_t i = 0; i < regions.size(); ++i) {
      regions[i] = PlaceOf(*subscription.order(), values.first_piece + i, subscription.encoding());
    }
    context_.device.Import(values.payload.parts, regions);
  }
}

void Replica::CopyOwn(const Order& order, Encoding encoding) {
  std::vector<Region> from(order.pieces.size());
  std::vector<float*> to(order.pieces.size());
  for (size_t i = 0; i < order.pieces.size(); ++i) {
    from[i] = own_.RegionOf(order.pieces[i], /*averages=*/false, encoding);
    to[i] = PlaceOf(order, i, encoding).data;
  }
  if (!from.empty()) context_.device.Gather(from, to);
}

}  // namespace peertrain
