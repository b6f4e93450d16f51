#include "protocol/subscription.h"

#include <utility>

#include "base/check.h"
#include "base/status.h"

namespace peertrain {

void Subscription::Reset(std::shared_ptr<const Order> order, int64_t version) {
  order_ = std::move(order);
  waiting_ = false;
  version_ = version;
  arriving_.clear();
  whole_.clear();
}

void Subscription::Ask(int64_t version) {
  PEERTRAIN_CHECK(order_ && !waiting_);
  waiting_ = true;
  asked_version_ = version;
  pieces_due_ = order_->pieces.size();
  arrived_.assign(pieces_due_, false);
  context_->outbox.Post(owner_, Pull{.feed = feed_,
                                     .serial = ++serial_,
                                     .version = version,
                                     .pause = order_->pause,
                                     .averages = order_->averages,
                                     .pieces = order_->pieces});
}

Encoding Subscription::encoding() const {
  return context_->layout.ValueEncoding(order_->pause > 0);
}

absl::Status Subscription::Receive(Values values) {
  if (values.serial < serial_ || (values.serial == serial_ && !waiting_)) return absl::OkStatus();
  const auto unasked = [&] {
    return absl::InternalError(
        absl::StrCat("values of version ", values.version, " were not asked for"));
  };
  const size_t end = size_t{values.first_piece} + values.pieces;
  if (values.serial > serial_ || values.version < asked_version_ || end > arrived_.size()) {
    return unasked();
  }
  int64_t bytes = 0;
  for (size_t index = values.first_piece; index < end; ++index) {
    if (arrived_[index]) return unasked();
    bytes += EncodedBytes(encoding(), PieceSize(context_->plan, order_->pieces[index]));
  }
  RETURN_IF_ERROR(CheckPayload(values.payload, bytes));

  for (size_t index = values.first_piece; index < end; ++index) arrived_[index] = true;
  pieces_due_ -= values.pieces;
  arriving_.push_back(std::move(values));
  if (pieces_due_ == 0) {
    waiting_ = false;
    version_ = arriving_.back().version;
    whole_ = TakeArriving();
  }
  return absl::OkStatus();
}

std::vector<Subscription> SubscribeToAll(Context& context, Feed feed) {
  std::vector<Subscription> all;
  all.reserve(context.layout.workers);
  for (int rank = 0; rank < context.layout.workers; ++rank) all.emplace_back(context, feed, rank);
  return all;
}

}  // namespace peertrain
