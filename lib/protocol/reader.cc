#include "protocol/reader.h"

#include <map>
#include <memory>
#include <utility>

namespace peertrain {

void Reader::Start(std::vector<Piece> pieces, int64_t pause, bool averages) {
  std::map<int, Order> orders;
  floats_ = 0;
  for (Piece& piece : pieces) {
    Order& order = orders[context_.plan.chunks()[piece.chunk].owner];
    order.places.push_back(std::exchange(floats_, floats_ + PieceSize(context_.plan, piece)));
    order.pieces.push_back(std::move(piece));
  }
  for (auto& [owner, order] : orders) {
    order.pause = pause;
    order.averages = averages;
    owners_[owner].Reset(std::make_shared<const Order>(std::move(order)));
    owners_[owner].Ask(0);
  }
}

std::optional<int> Reader::AwaitedOwner() const {
  for (const Subscription& each : owners_) {
    if (each.waiting()) return each.owner();
  }
  return std::nullopt;
}

std::vector<float> Reader::Finish() {
  std::vector<float> floats(floats_);
  const std::unique_ptr<Device> host = MakeCpuDevice();
  for (Subscription& each : owners_) {
    for (const Values& values : each.TakeWhole()) {
      // This worker's own answer may still be on its way from a GPU.
      if (values.payload.fence && !values.payload.fence->Wait()) continue;
      const Order& order = *each.order();
      std::vector<Region> regions(values.pieces);
      for (size_t i = 0; i < regions.size(); ++i) {
        const size_t piece = values.first_piece + i;
        regions[i] = {&floats[order.places[piece]], PieceSize(context_.plan, order.pieces[piece])};
      }
      host->Import(values.payload.parts, regions);
    }
    each.Reset(nullptr);
  }
  return floats;
}

}  // namespace peertrain
